"""A kernel's file, name and compile options."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import Struct

from goldenkit.core.cache import entry_folder
from goldenkit.core.digests import depends_on, digest
from goldenkit.core.errors import CompileError
from goldenkit.core.files import shown, write_unless_there, writing
from goldenkit.core.structs import replace

_ARCHITECTURE = re.compile(r"(?:(?:-arch|--gpu-architecture)=)?((?:sm|compute)_\d+[a-z]?)")
_GENCODE = re.compile(r"-gencode=?arch=compute_(\w+),code=sm_\1")
_PRE_INCLUDE = "--pre-include="
_LONG_OPTIONS = {
    **{"--include-path": "-I", "--define-macro": "-D", "--undefine-macro": "-U", "--std": "-std="},
    **dict.fromkeys(("-include", "--pre-include"), _PRE_INCLUDE),
}
SOURCE_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")
HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")
_TAKES_A_VALUE = (
    "-I",
    "-L",
    "-l",
    "-D",
    "-U",
    "-arch",
    "--gpu-architecture",
    "-gencode",
    "-std",
    "-Xptxas",
    "-rdc",
    "-isystem",
    "-Xcompiler",
    *_LONG_OPTIONS,
)
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>|(.))', re.MULTILINE)
_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\')', re.DOTALL)
_TYPE_HEADERS = {
    "__half": "cuda_fp16.h",
    "__nv_bfloat16": "cuda_bf16.h",
    "__nv_fp8": "cuda_fp8.h",
    "__nv_fp6": "cuda_fp6.h",
    "__nv_fp4": "cuda_fp4.h",
}


class _Scan(Struct):
    texts: dict[Path, str]  # by resolved path
    spellings: dict[Path, Path]  # the paths by which a compiler reaches them, each with the resolved one
    libraries: set[Path]  # those that came through an #include <...>
    candidates: list[Path]  # if it is not complete, every header that a computed #include may find
    complete: bool


class KernelSource(Struct, frozen=True, dict=True):
    path: Path
    name: str
    options: tuple[str, ...]  # one word each, with absolute include paths, and without the next two
    architecture: str | None  # "sm_90a" or "compute_80"
    pre_included: tuple[Path, ...] = ()  # absolute, unless they are the compiler's own headers
    build_folder: Path | None = None  # takes the compiled kernel in place of the cache
    original: "KernelSource | None" = None  # of a copy without host code, whose #line directives lead there
    functions: tuple[str, ...] = ()  # host functions, if it is those that are wanted and no kernel
    companions: tuple[Path, ...] = ()  # more source files, to link with them
    linked: tuple[str, ...] = ()  # and the linker's options

    @classmethod
    def parse(cls, directory: Path, file: str | Path, name: str, options: str | Sequence[str]) -> "KernelSource":
        path = directory / file
        if not _is_there(path):
            raise CompileError(f"there is no kernel file {shown(path)}. Give a path relative to the suite.")
        kept, forced, architecture = [], [], None
        words = [*_one_word_each(options.split() if isinstance(options, str) else options)]
        for option in words:
            if chosen := _ARCHITECTURE.fullmatch(option):
                architecture = chosen[1]
            elif (target := _GENCODE.fullmatch(option)) and sum(word.startswith("-gencode") for word in words) == 1:
                architecture = f"sm_{target[1]}"
            elif option.startswith(_PRE_INCLUDE):
                forced.append(Path(option.removeprefix(_PRE_INCLUDE)))
            else:
                kept.append(f"-I{directory / option[2:]}" if option.startswith("-I") else option)
        kept += [f"-I{path.parent}", f"-I{directory}"]
        folders = [Path(option[2:]) for option in kept if option.startswith("-I")]
        found = (next((home / header for home in folders if _is_there(home / header)), header) for header in forced)
        return cls(path, " ".join(name.split()), tuple(kept), architecture, tuple(found))

    @classmethod
    def of_function(cls, directory: Path, file: str | Path, name: str, options: str | Sequence[str]) -> "KernelSource":
        kept, companions, linked = [], [], []
        for option in _one_word_each(options.split() if isinstance(options, str) else options):
            if option.startswith("-L"):
                linked.append(f"-L{directory / option[2:]}")
            elif re.fullmatch(r"-l(?!ineinfo$).+", option):
                linked.append(option)
            elif option.startswith("-"):
                kept.append("-rdc=true" if option in ("-dc", "--device-c") else option)
            elif not _is_there(directory / option):
                raise CompileError(f"there is no file {shown(directory / option)}. Give a path relative to the suite.")
            elif option.endswith(SOURCE_SUFFIXES):
                companions.append(directory / option)
            else:
                linked.append(str(directory / option))
        source = cls.parse(directory, file, name, kept)
        return replace(source, functions=(source.name,), companions=tuple(companions), linked=tuple(linked))

    @property
    def bare_name(self) -> str:
        return bare_name(self.name)

    @cached_property
    def unit(self) -> tuple[object, ...]:
        """What is the same for all kernels that one compilation of the file would hold."""
        options = tuple(option for option in self.options if not option.startswith("-I"))
        return self.path.resolve(), options, self.architecture, self.pre_included

    @property
    def wants_ptx(self) -> bool:
        return (self.architecture or "").startswith("compute_")

    def built_for(self, architecture: str, *options: str) -> "KernelSource":
        """Returns the same source without reading its files again, so `options` must not lead to others."""
        other = replace(self, architecture=architecture, options=(*self.options, *options))
        vars(other).update(_scan=self._scan, files_digest=self.files_digest)
        return other

    def named(self, name: str) -> "KernelSource":
        """Returns another kernel of the same files, without reading them again."""
        vars(other := replace(self, name=name)).update(vars(self))
        return other

    @property
    def is_ptx(self) -> bool:
        return self.path.suffix == ".ptx"

    @property
    def is_relocatable(self) -> bool:
        return bool(self.options_starting("-rdc=true", "--relocatable-device-code=true"))

    @property
    def uses_pytorch(self) -> bool:
        return "-ltorch_cpu" in self.linked

    def options_starting(self, *prefixes: str) -> list[str]:
        return [option for option in self.options if option.startswith(prefixes)]

    @cached_property
    def _scan(self) -> _Scan:
        folders = [Path(option[2:]) for option in dict.fromkeys(self.options_starting("-I"))]
        scan = _Scan({}, {}, set(), [], complete=True)
        pending = [
            (path, False) for path in (*filter(Path.is_absolute, self.pre_included), *self.companions, self.path)
        ]
        while pending:
            path, in_library = pending.pop()
            scan.spellings[path] = resolved = path.resolve()
            depends_on([path])
            if resolved in scan.texts:
                continue
            if in_library:
                scan.libraries.add(resolved)
            try:
                scan.texts[resolved] = text = path.read_bytes().decode("utf-8-sig", "surrogateescape")
            except OSError as error:
                raise CompileError(f"cannot read {shown(path)}: {error.strerror}.") from None
            code = _code_of(text)
            scan.complete &= "__has_include" not in code
            for quoted, angled, computed in _INCLUDE.findall(code):
                scan.complete &= not computed
                homes = dict.fromkeys((path.parent, *folders))
                found = (file for home in homes if _is_there(file := home / (quoted or angled)))
                pending += [(file, in_library or bool(angled)) for file in found]
        if not scan.complete:
            scan.candidates = sorted(
                file for home in folders for file in home.rglob("*") if file.suffix in HEADER_SUFFIXES
            )
            depends_on(scan.candidates)
        return scan

    @property
    def texts(self) -> dict[Path, str]:
        """The file and every user header that it may include."""
        return self._scan.texts

    @property
    def library_headers(self) -> set[Path]:
        """The files of `texts` that are included with angle brackets, directly or not."""
        return self._scan.libraries

    @property
    def includes_known(self) -> bool:
        """Whether `texts` is surely all that it reads. A computed #include leaves that to the preprocessor."""
        return self._scan.complete

    @cached_property
    def files_digest(self) -> str:
        """A digest of `texts`, of which one each path and link leads to, and of which other headers could be found."""
        routes = sorted(f"{path}\0{resolved}" for path, resolved in self._scan.spellings.items())
        return digest(*routes, *map(str, self._scan.candidates), *(text for _, text in sorted(self.texts.items())))

    def require_unchanged(self) -> None:
        """Refuses what a compiler made while a file was saved, which would be cached as made from the old text."""
        if replace(self).files_digest != self.files_digest:
            raise CompileError(f"{shown(self.path)} or a header of it was saved while it was compiled. Run again.")

    def copied(self, root: Path, edits: Mapping[Path, str], *, mend: bool = False) -> "KernelSource":
        """Returns the same kernel from a copy of its files under `root`, in which `edits` replace some `texts`.

        Kernels and processes share a copy, so a file that is there stays, unless it differs and `mend` is set.
        """

        def moved(path: Path) -> Path:
            return root.joinpath(*path.absolute().parts[1:])

        with writing(root):
            for path, text in self.texts.items():
                if mend or not moved(path).exists():
                    write_unless_there(moved(path), edits.get(path, text).encode(errors="surrogateescape"))
            for path, resolved in self._scan.spellings.items():
                moved(path).parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    moved(path).symlink_to(moved(resolved))
        options = [f"-I{moved(Path(option[2:]))}" if option.startswith("-I") else option for option in self.options]
        originals = [] if self.includes_known else self.options_starting("-I")
        forced = tuple(moved(path) if path.is_absolute() else path for path in self.pre_included)
        copy = replace(self, path=moved(self.path), companions=tuple(map(moved, self.companions)), build_folder=root)
        return replace(copy, options=(*options, *originals), pre_included=forced)

    def edited(self, edits: Mapping[Path, str]) -> "KernelSource":
        """Returns a copy in the cache, for which compilers still give the original files' lines."""
        texts = {}
        for path, text in self.texts.items():
            quoted = str(path).replace("\\", "\\\\").replace('"', '\\"')
            texts[path] = f'#line 1 "{quoted}"\n{edits.get(path, text)}'
        copy = self.copied(entry_folder((self.files_digest, *texts.values()), self.build_folder), texts, mend=True)
        return replace(copy, build_folder=self.build_folder)

    @property
    def implied_headers(self) -> list[str]:
        """The headers that come first: nvcc's unasked ones, those of the types in the name, and --pre-include."""
        defines_integers = any(map(_defines_integers, self.texts.values()))
        headers = ["math.h", "float.h", "limits.h", *([] if defines_integers else ["stdint.h"])]
        if not self.functions and _borrows_short_names("\n".join(self.texts.values())):
            headers.append("sys/types.h")
        if self.original:
            # The host's headers, now gone, would have brought these along.
            headers += ["cuda_runtime.h", "algorithm", "cmath", "cstddef", *([] if defines_integers else ["cstdint"])]
            if any("CUDA_VERSION" in text for text in self.texts.values()):
                headers.append("cuda.h")
        return (
            headers
            + [header for prefix, header in _TYPE_HEADERS.items() if prefix in self.name]
            + [*map(str, self.pre_included)]
        )

    @property
    def macros(self) -> list[str]:
        """The macros that the user may define, other than the ones that are meant to steer a system header."""
        names = {name for text in self.texts.values() for name in re.findall(r"#[ \t]*define[ \t]+([A-Za-z]\w*)", text)}
        names.update(name for option in self.options for name in re.findall(r"^-D([A-Za-z]\w*)", option))
        return sorted(names - {"NDEBUG"})

    def place(self, path: Path, offset: int) -> str:
        return f"{shown(path)}:{self.texts[path].count(chr(10), 0, offset) + 1}"

    def parameter_declarations(self, count: int) -> list[str] | None:
        """Returns the parameters as written, for messages. The compiler knows the types but not the names."""
        bare, (lead, tail) = re.escape(self.bare_name), ("", r"\s*\{") if self.functions else ("__global__[^;{]*?", "")
        for text in self.texts.values():
            for match in re.finditer(rf"{lead}\b{bare}\s*\(([^{{;]*)\){tail}", without_comments(text)):
                declarations = split_outside_brackets(match[1])
                if len(declarations) == count:
                    return declarations
        return None


def _is_there(path: Path) -> bool:
    depends_on([path])
    return path.is_file()


def bare_name(kernel: str) -> str:
    """Returns a kernel's name without its namespace and template arguments."""
    return re.split("[<(]", kernel)[0].rpartition("::")[2].strip()


@lru_cache(maxsize=256)
def _code_of(text: str) -> str:
    return without_comments(re.sub(r"\\\r?\n", "", text))


@lru_cache(maxsize=256)
def _defines_integers(text: str) -> bool:
    return bool(re.search(r"\btypedef\b[^;]*\bu?int(\d+|ptr)_t\s*;|\busing\s+[\w:]*u?int(\d+|ptr)_t\b", text))


@lru_cache(maxsize=16)
def _borrows_short_names(text: str) -> bool:
    """nvcc has uint, ushort and ulong by accident of the host's headers."""
    name = r"\bu(?:short|int|long)\b"
    return bool(re.search(name, text)) and not re.search(rf"{name}\s*[;=]", text)


def _one_word_each(options: Sequence[str]) -> Iterator[str]:
    words = iter(options)
    for word in words:
        flag, _, value = word.strip().partition(" ")
        if flag not in _TAKES_A_VALUE:
            flag, _, value = word.strip().partition("=")
        if flag not in _TAKES_A_VALUE:
            yield word
            continue
        prefix = _LONG_OPTIONS.get(flag, flag if len(flag) == 2 else f"{flag}=")
        yield prefix + (value.strip() or next(words, ""))


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda match: match[1] or " ", text)


def split_outside_brackets(text: str) -> list[str]:
    parts, depth = [""], 0
    for character in text:
        depth += (character in "(<[{") - (character in ")>]}")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [" ".join(part.split()) for part in parts if part.strip()]
