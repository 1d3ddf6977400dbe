"""The names of the files in a case's directory: goldenkit's own, and those that C++ harnesses use."""

import re
from collections.abc import Iterable
from typing import TypeAlias

from goldenkit.core.results import Shard
from goldenkit.store.formats.damage import PICKLES
from goldenkit.store.formats.manifest import Manifest
from goldenkit.store.formats.tensorfile import SUFFIXES
from goldenkit.store.formats.tree import ARCHIVES, folded

MANIFEST = "case.json"
RECORD = "output.verdict.json"
# Beside the cases' directories, whose names all hold a dot:
RUN_MARK = "last-run"  # a directory with a record, while the last run into the tree has not ended well
REPORT = re.compile(r"report(-\d+-of-\d+)?\.json")

NamePair: TypeAlias = tuple[str | None, str | None]  # a golden and its output

_ENDING = f"(?:{'|'.join(map(re.escape, SUFFIXES))})"
_GOLDEN = re.compile(rf"golden(?:_output)?((?:[_\d-][^.]*)?){_ENDING}")
_OUTPUT = re.compile(rf"output((?:[_\d-][^.]*)?){_ENDING}")
_INPUT = re.compile(rf"(?:(?:src|input)(?:[_\d-][^.]*)?|x\d*_gm){_ENDING}")
_TELLING = re.compile(r".*(?:golden|output|expect|actual|result).*(?<!\.orig)(?<!\.json)")
# What a harness may call its one output, beside a plain golden.bin.
_ONLY_OUTPUT = ("", "_z")


def golden_name(output: str) -> str:
    return "golden" + output.removeprefix("output")


def data_file(name: str) -> str:
    return name if name.endswith(".bin") else f"{name}.bin"


def report_name(shard: Shard | None) -> str:
    """Names a run's report in its artifact, so that the trees of shards can be merged."""
    return f"report-{shard.index}-of-{shard.count}.json" if shard else "report.json"


def is_input_or_golden(name: str) -> bool:
    return bool(_GOLDEN.fullmatch(name) or _INPUT.fullmatch(name))


def is_input(name: str) -> bool:
    return bool(_INPUT.fullmatch(name))


def is_output(name: str) -> bool:
    return bool(_OUTPUT.fullmatch(name))


def is_golden_or_output(name: str) -> bool:
    return bool(_GOLDEN.fullmatch(name) or _OUTPUT.fullmatch(name))


def may_hold_results(name: str) -> bool:
    """Tells whether a user could expect `diff` to have compared a file of this name."""
    return name.endswith((*SUFFIXES, *PICKLES, *ARCHIVES)) or bool(_TELLING.fullmatch(name))


def pair_names(names: Iterable[str]) -> list[NamePair]:
    """Pairs the goldens and outputs among folded names. Each appears at least once, if need be with no partner."""
    goldens: dict[str, list[str]] = {}
    outputs: dict[str, list[str]] = {}
    for name in sorted(names):
        for pattern, found in ((_GOLDEN, goldens), (_OUTPUT, outputs)):
            if match := pattern.fullmatch(name):
                found.setdefault(match[1], []).append(name)
    partners = {key: [key] for key in goldens if key in outputs}
    if "" in goldens:
        partners[""] = [key for key in _ONLY_OUTPUT if key in outputs and (not key or key not in goldens)]
    if len(goldens) == len(outputs) == 1 and "" in (*goldens, *outputs):
        partners = {key: [*outputs] for key in goldens}
    pairs: list[NamePair] = []
    for key, files in goldens.items():
        matched = [name for other in partners.get(key, ()) for name in outputs[other]]
        pairs += [(files[0], name) for name in matched] or [(files[0], None)]
        pairs += [(other, next(iter(matched), None)) for other in files[1:]]
    paired = {name for _, name in pairs}
    return pairs + [(None, name) for files in outputs.values() for name in files if name not in paired]


def listed_names(manifest: Manifest) -> set[str]:
    return set(map(folded, [*manifest.files, *manifest.output_files.values()]))
