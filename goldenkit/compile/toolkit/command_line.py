"""Reads a command line of nvcc."""

import re
import shlex
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from goldenkit.compile.source import KernelSource
from goldenkit.compile.toolkit.targets import TARGET_OPTIONS, chosen_target
from goldenkit.core.cache import cache_root

# The options that take a value, by their long names. The others that do are left as they come.
_SHORT = {
    **{"--output-file": "-o", "--pre-include": "-include", "--library": "-l", "--define-macro": "-D", "--x": "-x"},
    **{"--undefine-macro": "-U", "--include-path": "-I", "--system-include": "-isystem", "--library-path": "-L"},
    **{"--output-directory": "-odir", "--compiler-bindir": "-ccbin", "--compiler-options": "-Xcompiler"},
    **{"--linker-options": "-Xlinker", "--ptxas-options": "-Xptxas", "--nvlink-options": "-Xnvlink", "--std": "-std"},
    **{"--threads": "-t", "--keep-dir": "-keep-dir", "--dependency-target-name": "-MT", "--dependency-output": "-MF"},
    **{"--gpu-architecture": "-arch", "--gpu-code": "-code", "--generate-code": "-gencode", "--Werror": "-Werror"},
    **{"--maxrregcount": "-maxrregcount", "--options-file": "-optf", "--cudart": "-cudart", "--optimize": "-O"},
    **{"--relocatable-device-code": "-rdc", "--fatbin-options": "-Xfatbin", "--cudafe-options": "-Xcudafe"},
    **{"--diag-suppress": "-diag-suppress", "--default-stream": "-default-stream", "--cudadevrt": "-cudadevrt"},
}
_SWITCHES = {
    **{"--compile": "-c", "--device-c": "-dc", "--device-link": "-dlink", "--device-w": "-dw", "--device-debug": "-G"},
    **{"--generate-dependencies-with-compile": "-MD", "--generate-nonsystem-dependencies-with-compile": "-MMD"},
    **{"--generate-line-info": "-lineinfo", "--dlink-time-opt": "-dlto", "--shared": "-shared", "--verbose": "-v"},
}
_JOINED = ("-I", "-D", "-U", "-L", "-l", "-O")  # with its value, with no sign between them
_OTHER_PHASES = re.compile(r"--?(ptx|cubin|fatbin|cuda|optix-ir|ltoir|E|preprocess|MM?|version|V|help|h|list-gpu-\w+)")
_OF_OUTPUTS = ("-o=", "-odir=", "-MF=", "-MT=")
_NOT_OF_DEVICE_CODE = re.compile(
    r"-(c|dc|dw|MM?D|MP|G|g|v|lineinfo|shared|lib|-?(keep|run|save-temps).*|x=.*|[lL].*|X(linker|nvlink|fatbin)=.*)"
)


class CommandLine(Struct, frozen=True):
    words: tuple[str, ...]  # each option is one, with its short name

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "CommandLine":
        return cls(tuple(_one_word_each(arguments)))

    def value(self, option: str) -> str | None:
        return next((word.partition("=")[2] for word in reversed(self.words) if word.startswith(f"{option}=")), None)

    def without(self, *prefixes: str) -> list[str]:
        return [word for word in self.words if not word.startswith(prefixes)]

    @property
    def makes_no_object(self) -> bool:
        return any(map(_OTHER_PHASES.fullmatch, self.words))

    @property
    def inputs(self) -> list[Path]:
        return [Path(word) for word in self.words if not word.startswith("-")]

    @property
    def for_sim(self) -> "CommandLine":
        """The same, for one architecture, with line numbers, one file after another, and with no device linker."""
        words = [word for word in self.without(*TARGET_OPTIONS, "-dlto") if not re.fullmatch(r"-t=?\d+", word)]
        if target := chosen_target(self.words):
            virtual = target.replace("sm_", "compute_")
            words += [f"-gencode=arch={virtual},code={code}" for code in (target, virtual)]
        lines = [] if {"-G", "-lineinfo"} & {*words} else ["-lineinfo"]
        return CommandLine((*words, *lines, "--no-device-link"))

    @property
    def sources(self) -> list[KernelSource]:
        """The files with device code, each with what it takes to compile that again from any folder."""
        options = [*filter(None, map(_from_anywhere, self.without(*_OF_OUTPUTS, *TARGET_OPTIONS, "--no-device-link")))]
        options += [f"-arch={chosen_target(self.words) or 'sm_75'}", *(["-rdc=true"] if "-dc" in self.words else [])]
        suffixes = (".cu", ".cpp", ".cc", ".cxx", ".c") if self.value("-x") == "cu" else (".cu",)
        paths = [path.absolute() for path in self.inputs if path.suffix in suffixes]
        return [KernelSource.parse(path.parent, path.name, "", options) for path in paths]


def _one_word_each(arguments: Sequence[str]) -> Iterator[str]:
    words = iter(arguments)
    for word in words:
        flag, sign, value = word.partition("=")
        flag = _SHORT.get(flag, flag)
        if word.startswith("@"):
            flag, sign, value = "-optf", "=", word[1:]
        if flag not in _SHORT.values():
            yield _SWITCHES.get(word, word)
        elif flag == "-optf":
            for file in (value if sign else next(words, "")).split(","):
                yield from _one_word_each(shlex.split(Path(file).read_text(errors="surrogateescape")))
        else:
            yield flag + ("" if flag in _JOINED else "=") + (value if sign else next(words, ""))


def _from_anywhere(word: str) -> str | None:
    """Installed libraries' headers count as the system's, so that no finding is about their lines."""
    if not word.startswith("-") or _NOT_OF_DEVICE_CODE.fullmatch(word):
        return None
    if found := re.fullmatch(r"(-I|-isystem=)(.*)", word):
        folder = Path(found[2]).absolute()
        is_installed = "/torch/include" in str(folder) or any(
            folder.is_relative_to(home) for home in (cache_root(), sysconfig.get_path("include"), "/usr/include")
        )
        return f"{'-isystem=' if is_installed else found[1]}{folder}"
    if word.startswith("-include=") and (header := Path(word.partition("=")[2])).is_file():
        return f"-include={header.absolute()}"
    return word
