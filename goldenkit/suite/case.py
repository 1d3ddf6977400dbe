"""One case, and checked calls into its operation."""

import hashlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from goldenkit.casedir.names import data_file, golden_name
from goldenkit.core.dtypes import Array, as_array, is_torch_tensor
from goldenkit.core.errors import InvalidValueError, SuiteError
from goldenkit.core.files import shown
from goldenkit.core.names import check_name
from goldenkit.core.words import did_you_mean
from goldenkit.rules.expect import Expect, checks_nothing, form
from goldenkit.rules.tensors import Tensors
from goldenkit.suite.module import SuiteModule


@dataclass(frozen=True, eq=False)
class Case:
    suite: str
    name: str
    operation: Any
    module: SuiteModule

    @property
    def id(self) -> str:
        return f"{self.suite}.{self.name}"

    @property
    def tags(self) -> tuple[str, ...]:
        tags = getattr(self.operation, "tags", None) or ()
        return (tags,) if isinstance(tags, str) else tuple(sorted(map(str, tags)))

    @property
    def requires(self) -> str | None:
        return getattr(self.operation, "requires", None)

    @property
    def is_deterministic(self) -> bool:
        stated = getattr(self.operation, "deterministic", False)
        return isinstance(stated, bool | np.bool_) and bool(stated)

    def acknowledgement(self, output: str) -> str | None:
        """Returns the suite's reason for keeping the case although that output, or with "" the case itself, is weak."""
        suite = next(suite for suite in self.module.suites if suite.name == self.suite and self.name in suite.cases)
        reasons = suite.acknowledged(self.name)
        return reasons.get(output) or reasons.get("")

    def aliases(self, name: str) -> list[str]:
        """Lists the foreign file names of an input, golden or output; the first is the one to write."""
        table = getattr(self.operation, "aliases", {})
        given = table.get(name) or table.get(data_file(name)) or ()
        names = [given] if isinstance(given, str) else list(given)
        for alias in names:
            check_name(f"{self.id}: alias", alias)
        return list(map(data_file, names))

    def draw_inputs(self, seed: int, notes: list[str] | None = None) -> dict[str, Array]:
        """Calls `inputs`. What it has to change about the arrays, it adds to `notes`."""
        key = int.from_bytes(hashlib.sha256(self.id.encode()).digest(), "little")
        rng = np.random.Generator(np.random.PCG64(np.random.SeedSequence([seed, key])))
        with self.module.active("inputs()"):
            drawn = self.operation.inputs(rng)
        if not isinstance(drawn, Mapping):
            raise self._broken(f"inputs() must return a dict of names to arrays, not {type(drawn).__name__}.")
        for name in drawn:
            if not isinstance(name, str) or not name.isidentifier() or name.lower() in ("dev", "output", "golden"):
                raise self._broken(f"{name!r} cannot name an input. Use an identifier such as 'src0'.")
        if notes is not None:
            notes += [
                f"input {name} is a strided view, and the kernel gets a contiguous copy of it"
                for name, value in drawn.items()
                if not _is_contiguous(value)
            ]
        return {name: self._converted(f"input {name}", as_array, value) for name, value in drawn.items()}

    def reference(self, inputs: dict[str, Array]) -> Tensors:
        with self.module.active("golden()"):
            returned = self._call("golden", {name: _read_only(array) for name, array in inputs.items()})
        if isinstance(returned, Mapping):
            if not returned or not all(isinstance(key, str) and f"_{key}".isidentifier() for key in returned):
                raise self._broken("the dict from golden() needs keys such as 'val' and 'idx'.")
            values = {f"output_{key}" if key else "output": value for key, value in returned.items()}
        elif returned is None or isinstance(returned, tuple):
            raise self._broken("golden() must return an array, a gk.Expect or a dict of them.")
        else:
            values = {"output": returned}
        outputs = {
            name: value if isinstance(value, Expect) else self._converted(golden_name(name), Expect, value)
            for name, value in values.items()
        }
        self._check_outputs(inputs, outputs)
        return Tensors(inputs, outputs)

    def to_judge(self, tensors: Tensors, rule: str | None) -> Tensors:
        """Applies --rule, and refuses a case that no kernel could fail."""
        filled = [expect for expect in tensors.outputs.values() if expect.array.size]
        if filled and all(map(checks_nothing, filled)) and not hasattr(self.operation, "check"):
            raise self._broken("where= leaves no element to compare. Correct the mask, or add check().")
        return tensors.under_rule(rule)

    def launch(self, dev: object, buffers: Mapping[str, object]) -> None:
        with self.module.active("launch()"):
            self._call("launch", buffers, dev)

    def broken_invariants(self, arrays: Mapping[str, Array]) -> list[str]:
        if not hasattr(self.operation, "check"):
            return []
        with self.module.active("check()"):
            try:
                messages = self._call("check", {name: _read_only(array) for name, array in arrays.items()})
                if isinstance(messages, bool | np.bool_):
                    raise SuiteError("check() must yield a message for each broken invariant, not return a bool.")
                return [messages] if isinstance(messages, str) else [str(message) for message in messages or ()]
            except AssertionError as error:
                return [str(error) or "an assertion in check() failed"]

    def _call(self, method: str, arrays: Mapping[str, object], *leading: object) -> Any:
        """Passes the arrays that the method names, or all of them if it takes **keywords."""
        function = getattr(self.operation, method)
        parameters = list(inspect.signature(function).parameters.values())[len(leading) :]
        for parameter in parameters:
            variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if not variadic and parameter.default is parameter.empty and parameter.name not in arrays:
                raise self._broken(
                    f"{method}() takes {parameter.name!r}, but the arrays are: {', '.join(arrays) or 'none'}."
                    + did_you_mean(parameter.name, arrays)
                )
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            arrays = {parameter.name: arrays[parameter.name] for parameter in parameters if parameter.name in arrays}
        return function(*leading, **arrays)

    def _check_outputs(self, inputs: dict[str, Array], outputs: dict[str, Expect]) -> None:
        updated = set()
        for name, expect in outputs.items():
            if name in inputs:
                raise self._broken(f"input {name!r} has the name of an output. Rename one.")
            if not isinstance(expect.start, str):
                continue
            if expect.start not in inputs:
                raise self._broken(f"start={expect.start!r} names no input.{did_you_mean(expect.start, inputs)}")
            if expect.start in updated:
                raise self._broken(f"two outputs have start={expect.start!r}. One buffer can be only one output.")
            source = inputs[expect.start]
            if source.dtype != expect.array.dtype or source.shape != expect.array.shape:
                raise self._broken(
                    f"{golden_name(name)} is {form(expect.array)}, but its start, input {expect.start}, "
                    f"is {form(source)}. Make them equal."
                )
            updated.add(expect.start)

    def _converted(self, what: str, convert: Callable[[Any], Any], value: object) -> Any:
        try:
            return convert(value)
        except InvalidValueError as error:
            raise self._broken(f"{what}: {error}") from None

    def _broken(self, problem: str) -> SuiteError:
        return SuiteError(f"{shown(self.module.path)}: {problem}")


def _is_contiguous(value: Any) -> bool:
    if is_torch_tensor(value):
        return bool(value.is_sparse or value.is_contiguous())
    return bool(getattr(getattr(value, "flags", None), "c_contiguous", True))


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
