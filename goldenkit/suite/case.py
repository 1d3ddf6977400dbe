"""One case, and checked calls into its operation."""

import hashlib
import inspect
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from goldenkit.comparison.rules.auto import needs_limits
from goldenkit.comparison.rules.expect import Expect, checks_nothing, compared_mask, form, names_rule, with_rule
from goldenkit.comparison.rules.tensors import Inputs, Tensors
from goldenkit.core.dtypes import Array, as_array, is_torch_tensor, leaves, scalar
from goldenkit.core.errors import InvalidValueError, SuiteError
from goldenkit.core.files import shown
from goldenkit.core.names import check_name
from goldenkit.core.pytorch import is_installed, to_tensor, torch_module
from goldenkit.core.structs import replace
from goldenkit.core.words import did_you_mean
from goldenkit.store.names import data_file, golden_name
from goldenkit.suite.module import SuiteModule
from goldenkit.suite.snapshot import Snapshot
from goldenkit.suite.strided import Strided

# A larger case keeps the one scale of rule `default`, since limits would take longer than all the rest of its run.
_MOST_FITTED_BYTES = 128 << 20


class Case(Struct, frozen=True, eq=False, dict=True):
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

    @property
    def uses_torch(self) -> bool:
        stated = getattr(self.operation, "arrays", None)
        return isinstance(stated, str) and stated == "torch"

    @property
    def has_golden(self) -> bool:
        return callable(getattr(self.operation, "golden", None))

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

    def import_libraries(self) -> None:
        """Imports what `arrays` asks for, which the first call into the operation would otherwise do."""
        if self.uses_torch:
            with self.module.active('arrays = "torch"'):
                torch_module()

    def draw_inputs(self, seed: int, notes: list[str] | None = None) -> Inputs:
        """Calls `inputs`. What it has to change about the arrays, it adds to `notes`."""
        rng = np.random.Generator(np.random.PCG64(self._entropy(seed)))
        with self._calling("inputs", seed):
            drawn = self.operation.inputs(rng)
        if not isinstance(drawn, Mapping):
            raise self._broken(f"inputs() must return a dict of names to arrays, not {type(drawn).__name__}.")
        for name in drawn:
            if not isinstance(name, str) or not name.isidentifier() or name.lower() in ("dev", "output", "golden"):
                raise self._broken(f"{name!r} cannot name an input. Use an identifier such as 'src0'.")
        if notes is not None:
            notes += [
                f"input {name} is a strided view, and the kernel gets a contiguous copy of it; gk.Strided would keep it"
                for name, value in drawn.items()
                if not _is_contiguous(value)
            ]
        strided = {name: value for name, value in drawn.items() if isinstance(value, Strided)}
        values = {**drawn, **{name: value.array for name, value in strided.items()}}
        arrays = {name: self._converted(f"input {name}", as_array, value) for name, value in values.items()}
        return Inputs(arrays, {name: value.striding for name, value in strided.items()})

    def reference(self, inputs: Inputs) -> Tensors:
        if not self.has_golden:
            return self._for_check_alone(inputs)
        with self._calling("golden"):
            returned = self._call("golden", inputs, convert=self._for_reading)
        if isinstance(returned, Mapping):
            if not returned or not all(isinstance(key, str) and f"_{key}".isidentifier() for key in returned):
                raise self._broken("the dict from golden() needs keys such as 'val' and 'idx'.")
            values = {f"output_{key}" if key else "output": value for key, value in returned.items()}
        elif returned is None or isinstance(returned, tuple):
            raise self._broken("golden() must return an array, a gk.Expect or a dict of them.")
        else:
            values = {"output": returned}
        outputs = {name: self._expectation(name, value) for name, value in values.items()}
        self._check_outputs(inputs, outputs)
        snapshots = frozenset(name for name, value in values.items() if isinstance(value, Snapshot))
        return _with_fitted_rule(Tensors(inputs, outputs, snapshots, snapshots))

    def _expectation(self, name: str, value: object) -> Expect:
        if isinstance(value, Snapshot):
            return value.placeholder
        if isinstance(value, Strided):
            raise self._broken("gk.Strided is for inputs. For a strided output, name such an input with start=.")
        return value if isinstance(value, Expect) else self._converted(golden_name(name), Expect, value)

    def _for_check_alone(self, inputs: Inputs) -> Tensors:
        if not inputs or not self._takes("check", ["output"]):
            raise self._broken(
                f"{type(self.operation).__name__} has no golden(), so it needs an input for `output` to be like, and a "
                "check() that takes `output`. For other outputs, return gk.Expect(like, where=False) from golden()."
            )
        return Tensors(inputs, {"output": Expect(np.zeros_like(next(iter(inputs.values()))), where=False)})

    def left_to_check(self, tensors: Tensors) -> list[str]:
        """Names the outputs that have no golden by design, and that `check` judges instead."""
        if not hasattr(self.operation, "check"):
            return []
        masked = {name: expect for name, expect in tensors.outputs.items() if checks_nothing(expect)}
        # A mask that merely came out empty on these inputs does not count, unless check() is then all that is left.
        return [
            name
            for name, expect in masked.items()
            if ((expect.where is not None and not expect.where.ndim) or len(masked) == len(tensors.outputs))
            and self._takes("check", [name, *([expect.start] if isinstance(expect.start, str) else [])])
        ]

    def to_judge(self, tensors: Tensors, rule: str | None) -> Tensors:
        """Applies --rule, and refuses a case that no kernel could fail."""
        filled = [expect for expect in tensors.outputs.values() if expect.array.size]
        if filled and all(map(checks_nothing, filled)) and not hasattr(self.operation, "check"):
            raise self._broken("where= leaves no element to compare. Correct the mask, or add check().")
        return tensors.under_rule(rule)

    def launch(self, dev: object, buffers: Mapping[str, object]) -> None:
        with self._calling("launch"):
            self._call("launch", buffers, dev)

    def broken_invariants(self, arrays: Mapping[str, Array]) -> list[str]:
        if not hasattr(self.operation, "check"):
            return []
        with self._calling("check"):
            try:
                return self._messages(self._call("check", arrays, convert=self._for_reading))
            except AssertionError as error:
                return [str(error) or "an assertion in check() failed"]

    def _messages(self, returned: Any) -> list[str]:
        """A verdict that `check` returns is false when the output is wrong, and must not be taken for no messages."""
        if returned is None:
            return []
        if isinstance(returned, str):
            return [returned]
        is_array = is_torch_tensor(returned) or (isinstance(returned, np.ndarray) and returned.dtype.kind not in "OSU")
        if (is_array and math.prod(returned.shape)) or not isinstance(returned, Iterable):
            raise SuiteError(
                "check() must assert, or yield a message for each broken invariant, and not return a bool or another "
                f"verdict. It returned a value of type {type(returned).__name__}."
            )
        return [str(message) for message in returned]

    def _entropy(self, seed: int) -> np.random.SeedSequence:
        return np.random.SeedSequence([seed, int.from_bytes(hashlib.sha256(self.id.encode()).digest(), "little")])

    @contextmanager
    def _calling(self, method: str, seed: int = 0) -> Iterator[None]:
        """Seeds PyTorch: for `inputs` by the seed, and for the others alike, so that they can draw the same mask."""
        try:
            with self.module.active(f"{method}()"):
                # Stored files serve a machine without PyTorch, as long as `launch` does not need it.
                if self.uses_torch and (method != "launch" or is_installed()):
                    torch_module().manual_seed(int(self._entropy(seed).generate_state(2)[int(method != "inputs")]))
                yield
        except SuiteError as error:
            if "torch" in sys.modules and isinstance(cause := error.__context__, TypeError | AttributeError):
                error.args = (f"{error}{self._advice_on_tensors(method, str(cause))}",)
            raise

    def _advice_on_tensors(self, method: str, complaint: str) -> str:
        if method == "launch" and "Buffer" in complaint:
            return "\nA buffer is no tensor, but `buffer.torch` is one over the same memory."
        if method in ("golden", "check") and "numpy.ndarray" in complaint and not self.uses_torch:
            return '\nFor tensors in place of NumPy arrays, set arrays = "torch" on the operation.'
        return ""

    def _for_reading(self, array: Array) -> object:
        view = array.view()
        view.flags.writeable = False
        return to_tensor(view) if self.uses_torch else view

    @cached_property
    def _parameters(self) -> Callable[[str], list[inspect.Parameter]]:
        operation = self.operation
        return cache(lambda method: list(inspect.signature(getattr(operation, method)).parameters.values()))

    def _takes(self, method: str, names: list[str]) -> bool:
        parameters = self._parameters(method)
        return any(parameter.name in names or parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)

    def _call(
        self, method: str, arrays: Mapping[str, Any], *leading: object, convert: Callable[[Any], object] = lambda x: x
    ) -> Any:
        """Passes the arrays that the method names, or all of them if it takes **keywords."""
        function, parameters = getattr(self.operation, method), self._parameters(method)[len(leading) :]
        for parameter in parameters:
            variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if not variadic and parameter.default is parameter.empty and parameter.name not in arrays:
                raise self._broken(
                    f"{method}() takes {parameter.name!r}, but the arrays are: {', '.join(arrays) or 'none'}."
                    + did_you_mean(parameter.name, arrays)
                )
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            arrays = {parameter.name: arrays[parameter.name] for parameter in parameters if parameter.name in arrays}
        return function(*leading, **{name: convert(array) for name, array in arrays.items()})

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


def _with_fitted_rule(tensors: Tensors) -> Tensors:
    """Puts the float outputs that name no rule under `fitted`, if there is a float input to nudge."""
    has_floats = any(scalar(leaf.dtype).inexact for array in tensors.inputs.values() for _, leaf in leaves(array))
    if not has_floats or tensors.nbytes > _MOST_FITTED_BYTES:
        return tensors
    unnamed = {
        name: with_rule(expect, "fitted")
        for name, expect in tensors.outputs.items()
        if not (names_rule(expect) or name in tensors.snapshots) and compared_mask(expect).any()
    }
    return replace(
        tensors, outputs=tensors.outputs | {name: each for name, each in unnamed.items() if needs_limits(each)}
    )


def _is_contiguous(value: Any) -> bool:
    if is_torch_tensor(value):
        return bool(value.is_sparse or value.is_contiguous())
    return bool(getattr(getattr(value, "flags", None), "c_contiguous", True))
