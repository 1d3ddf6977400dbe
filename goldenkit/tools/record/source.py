"""Writes the suite.py of some recorded calls. Calls of one form share an operation, whose fields are what differs."""

import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from goldenkit.attach.recording.calls import Argument, Call, Input
from goldenkit.attach.recording.describing import literal
from goldenkit.suite.fields import SETTINGS
from goldenkit.tools.record.outputs import Output, gradients_of, outputs_of, stored_inputs
from goldenkit.tools.record.sizes import Sizes

_WIDTH, _STEP, _LONGEST_NAME = 120, "    ", 60
_OF_OPERATIONS = ("call", "inputs", "golden", "launch", "check", "arrays", "deterministic", "bytes_moved", *SETTINGS)


class Frame(Struct, frozen=True):
    """All of a suite that does not depend on its calls."""

    name: str
    title: str  # the function, as the user named it
    command: str
    golden: str  # the paths start from the suite's folder
    folders: tuple[str, ...]  # to import from
    preamble: tuple[str, ...]  # the statements that `launch` needs before the call
    function: str


class Recorded(Struct, frozen=True):
    name: str
    call: Call
    rules: Mapping[str, str]  # by output


def case_names(calls: Iterable[Call]) -> list[str]:
    names, counts = [], Counter[str]()
    for call in calls:
        first = next(iter(stored_inputs(call)), None) or outputs_of(call)[0].tensor
        words = [first.dtype, "x".join(map(str, first.shape))[:_LONGEST_NAME] or "scalar"]
        words += ["strided"] * any(each.tensor.striding for each in call.inputs) + ["grad"] * bool(gradients_of(call))
        counts[name := "-".join(words)] += 1
        names.append(f"{name}-{counts[name]}" if counts[name] > 1 else name)
    return names


def suite_source(frame: Frame, cases: Sequence[Recorded]) -> str:
    forms: dict[object, list[Recorded]] = defaultdict(list)
    for case in cases:
        forms[_form(case.call)].append(case)
    stem = "".join(word[:1].upper() + word[1:] for word in re.split("[-_]", frame.name))
    stem = (
        stem
        if stem.isidentifier() and not keyword.iskeyword(stem) and stem not in ("Path", "HERE", "GOLDEN")
        else "Call"
    )
    operations = [
        _Operation(frame, stem + (str(number) if len(forms) > 1 else ""), alike)
        for number, alike in enumerate(forms.values(), 1)
    ]
    lines = [
        f'"""Calls of {frame.title}. Their inputs are in the golden folder, and nowhere else."""',
        "",
        f"# Recorded from: {frame.command if frame.command.isprintable() else ascii(frame.command)}"[:500],
        "",
        *(["import sys"] if frame.folders else []),
        *("from dataclasses import dataclass", "from pathlib import Path", "", "import goldenkit as gk", ""),
        "HERE = Path(__file__).resolve().parent",
        f"GOLDEN = HERE / {literal(frame.golden)}",
        *(f"sys.path.insert(0, str((HERE / {literal(folder)}).resolve()))" for folder in frame.folders),
        *(line for operation in operations for line in ("", "", *operation.definition)),
        *("", "", "suite = gk.Suite(", f"{_STEP}{literal(frame.name)},", _STEP + "{"),
        *(line for operation in operations for line in _indented(operation.entries(), 2)),
        *(_STEP + "},", ")"),
    ]
    return "\n".join(lines) + "\n"


def _form(call: Call) -> object:
    """Returns all that two calls must have in common to share an operation."""
    arguments = [(each.name, each.keyword, each.is_literal or each.text) for each in call.arguments]
    inputs = [(each.variable, each.requires_grad, each.is_updated) for each in call.inputs]
    tensors = [(each.name, len(each.shape), each.on_host) for each in stored_inputs(call)]
    outputs = [(each.key, each.path, len(each.tensor.shape)) for each in outputs_of(call)]
    return repr((arguments, inputs, tensors, outputs, call.views, call.autocast))


def _indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return [_STEP * depth + line if line else "" for line in lines]


def _enclosed(opening: str, items: Sequence[str], closing: str, depth: int) -> list[str]:
    """Returns one line if that fits at that depth, and otherwise one for each item."""
    line = f"{opening}{', '.join(items)}{closing}"
    return [line] if len(_STEP * depth + line) <= _WIDTH else [opening, *_indented(f"{i}," for i in items), closing]


def _tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _is_copied(given: Input) -> bool:
    """Autograd lets nobody change a leaf, and a backward pass may use what it has saved as scratch memory."""
    return given.requires_grad or given.tensor.on_host


def _is_in_place(output: Output) -> bool:
    return output.role == "update" and output.of is not None and not _is_copied(output.of)


class _Operation:
    def __init__(self, frame: Frame, name: str, cases: Sequence[Recorded]) -> None:
        self._frame, self._name, self._cases = frame, name, cases
        self._calls = [case.call for case in cases]
        self._first, self._sizes = self._calls[0], Sizes(self._calls)
        self._options: dict[str, list[str]] = {}  # the fields that are no sizes, with their Python for each case
        self._numbers: list[str] = []  # those of them that `probe` would vary
        methods = [*self._inputs(), "", *self._golden(), "", *self._launch()]
        fixed = [literal(f"any {field}") for field in (*self._sizes.fixed, *self._numbers)]
        members = [
            "call: str",
            *(f"{size}: int" for size in self._sizes.names.values()),
            *(f"{option}: object" for option in self._options),
            *(['requires = "ptx"'] if any(call.has_kernels for call in self._calls) else []),
            *(["# These may depend on each other or on values, so probe leaves them as they are."] if fixed else []),
            *(_enclosed("assumes = [", fixed, "]", 1) if fixed else []),
        ]
        self.definition = ["@dataclass(frozen=True)", f"class {name}:", *_indented([*members, "", *methods])]

    def entries(self) -> Iterator[str]:
        for place, case in enumerate(self._cases):
            sizes = (f"{name}={axis[place]}" for axis, name in self._sizes.names.items())
            fields = [literal(case.name), *sizes, *(f"{name}={texts[place]}" for name, texts in self._options.items())]
            yield from _enclosed(f"{literal(case.name)}: {self._name}(", fields, "),", 2)

    def _value(self, wanted: str, texts: Sequence[str]) -> str:
        """Returns the Python for a value that may differ from case to case."""
        if len(set(texts)) == 1:
            return texts[0]
        name = re.sub(r"\W", "_", wanted, flags=re.ASCII).strip("_")
        name = name if name.isidentifier() else f"option_{name}"
        while keyword.iskeyword(name) or name in (*_OF_OPERATIONS, *self._options) or re.search(r"_dim\d+$", name):
            name += "_"
        self._options[name] = list(texts)
        if any(re.search(r"\d|^float", text) and text[0] not in "\"'{" for text in texts):
            self._numbers.append(name)
        return f"self.{name}"

    def _inputs(self) -> list[str]:
        shapes = [
            f"{alike[0].name}={_tuple(self._sizes.shape([each.shape for each in alike], alike[0].name))}"
            for alike in zip(*map(stored_inputs, self._calls), strict=True)
        ]
        folder = f'GOLDEN / f"{self._frame.name}.{{self.call}}"'
        return ["def inputs(self, rng):", *_indented(_enclosed("return gk.load_call(", [folder, *shapes], ")", 2))]

    def _golden(self) -> list[str]:
        used, snapshots = set[str](), dict[str, str]()
        for alike in zip(*map(outputs_of, self._calls), strict=True):
            output, inputs = alike[0], [*zip(*map(stored_inputs, self._calls), strict=True)]
            inputs.sort(key=lambda column: not (output.of and column[0].name == output.of.tensor.name))
            shapes, dtypes = [each.tensor.shape for each in alike], [each.tensor.dtype for each in alike]
            as_large = next((each[0].name for each in inputs if [one.shape for one in each] == shapes), None)
            inputs.sort(key=lambda column: column[0].name != as_large)
            as_wide = next((each[0].name for each in inputs if [one.dtype for one in each] == dtypes), None)
            used.update(filter(None, (as_large, as_wide)))
            arguments = [
                f"{as_large}.shape" if as_large else _tuple(self._sizes.shape(shapes, output.name)),
                f"{as_wide}.dtype" if as_wide else self._value(f"{output.name}_dtype", [*map(literal, dtypes)]),
                self._value(f"{output.name}_rule", [literal(case.rules[output.name]) for case in self._cases]),
                *([f"start={literal(output.of.tensor.name)}"] if output.of and _is_in_place(output) else []),
            ]
            snapshots[output.key] = f"gk.Snapshot({', '.join(arguments)})"
        parameters = ["self", *(each.name for each in stored_inputs(self._first) if each.name in used)]
        entries = _indented(f"{literal(key)}: {text}," for key, text in snapshots.items())
        body = [f"return {snapshots['']}"] if [*snapshots] == [""] else ["return {", *entries, "}"]
        return [*_enclosed("def golden(", parameters, "):", 1), *_indented(body)]

    def _launch(self) -> list[str]:
        call, outputs = self._first, [each for each in outputs_of(self._first) if not _is_in_place(each)]
        parameters = ["self", "dev", *(each.name for each in stored_inputs(call)), *(each.name for each in outputs)]
        modules = {*call.imports, *(["torch"] if call.autocast or gradients_of(call) else [])}
        preamble = [*dict.fromkeys([*(f"import {module}" for module in sorted(modules)), *self._frame.preamble])]
        body = [*preamble, "", *self._variables(), *call.views, *self._calling()]
        for output in outputs:
            if output.role != "gradient":
                source = output.of.variable if output.of else f"result{output.path}"
                body.append(f"gk.copy_result({output.name}, {source})")
        if gradients := [output for output in outputs if output.role == "gradient"]:
            reached = [result for result in call.results if result.gradient]
            given = (_copy(f"{each.name}.torch", on_host=each.on_host) for each in gradients_of(call))
            both = (f"[{', '.join(f'result{result.path}' for result in reached)}]", f"[{', '.join(given)}]")
            body += _enclosed(
                "grads = torch.autograd.grad(", [both[0], "leaves", both[1], "materialize_grads=True"], ")", 2
            )
            body += (f"gk.copy_result({output.name}, grads[{place}])" for place, output in enumerate(gradients))
        return [*_enclosed("def launch(", parameters, "):", 1), *_indented(body)]

    def _variables(self) -> Iterator[str]:
        tracked = [each for each in self._first.inputs if each.requires_grad]
        if tracked:
            yield from _enclosed(
                "leaves = [", [f"{each.tensor.name}.torch.requires_grad_()" for each in tracked], "]", 2
            )
        for each in self._first.inputs:
            source = f"leaves[{tracked.index(each)}]" if each in tracked else f"{each.tensor.name}.torch"
            yield f"{each.variable} = {_copy(source, on_host=each.tensor.on_host) if _is_copied(each) else source}"

    def _calling(self) -> list[str]:
        call = self._first
        arguments = [*map(self._argument, zip(*(each.arguments for each in self._calls), strict=True))]
        opening = f"{'result = ' * bool(call.results)}{self._frame.function}("
        lines = _enclosed(opening, arguments, ")", 3 if call.autocast else 2)
        return [f"with torch.autocast({call.autocast}):", *_indented(lines)] if call.autocast else lines

    def _argument(self, alike: Sequence[Argument]) -> str:
        texts, first = [each.text for each in alike], alike[0]
        text = f"self.{size}" if (size := self._sizes.of_option(texts)) else self._value(first.name, texts)
        if first.keyword is None:
            return text
        is_name = first.keyword.isidentifier() and first.keyword.isascii() and not keyword.iskeyword(first.keyword)
        return f"{first.keyword}={text}" if is_name else f"**{{{literal(first.keyword)}: {text}}}"


def _copy(source: str, *, on_host: bool) -> str:
    return f'gk.copy_of({source}, "cpu")' if on_host else f"gk.copy_of({source})"
