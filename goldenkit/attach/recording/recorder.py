"""Keeps the first call of each kind: its inputs, its results, and the gradients that later reach those."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from goldenkit.attach.command.process import outside_tests
from goldenkit.attach.recording.calls import Call, Exchange, Input, Origin, Result, Stored, Wish, after_name
from goldenkit.attach.recording.describing import Description, UnstorableError, flaw_of, leaves_of, striding_of
from goldenkit.attach.recording.intercepting import Target, intercept_attribute, intercept_operator
from goldenkit.attach.recording.overlaps import sources_of
from goldenkit.comparison.rules.chunks import known_identical
from goldenkit.core.digests import digest
from goldenkit.core.dtypes import Array, as_array, is_torch_tensor
from goldenkit.core.errors import GoldenkitError
from goldenkit.core.structs import replace


def start(module: ModuleType, definers: Sequence[str]) -> None:
    """Takes the module that has just been imported. `definers` will name the one that registers the operator."""
    exchange = Exchange.of_process()
    if wish := exchange.receive(Wish):
        try:
            Recorder(exchange, wish, module, definers)
        except GoldenkitError as error:
            exchange.send(Origin(str(error)))
            # The rest of the command might take hours, and nothing could come of it.
            raise SystemExit(f"goldenkit record: {error}") from None


class Recorder:
    def __init__(self, exchange: Exchange, wish: Wish, module: ModuleType, definers: Sequence[str]) -> None:
        self._exchange, self._wish, self._definers = exchange, wish, definers
        self._seen: set[str] = set()
        self._thread = threading.local()
        self._target: Target = (
            intercept_operator(wish.operator, self.handle)
            if wish.operator
            else intercept_attribute(module, wish.attribute, self.handle)
        )
        if not exchange.receive(Origin):
            exchange.send(Origin(is_autograd=self._target.is_autograd))

    def handle(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        torch = sys.modules.get("torch")
        if (torch and torch.compiler.is_compiling()) or getattr(self._thread, "is_inside", False):
            return function(*args, **kwargs)
        self._thread.is_inside = True
        try:
            keeper = self._keeper(args, kwargs)
            return keeper.around(partial(function, *args, **kwargs)) if keeper else function(*args, **kwargs)
        finally:
            self._thread.is_inside = False

    def _keeper(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_Keeper | None":
        torch = sys.modules.get("torch")
        try:
            if not torch:
                raise UnstorableError("the program had not imported PyTorch, and only its tensors can be stored")
            # A test is run again under other poison, and a graph's capture runs nothing.
            if not outside_tests().session.conditions.is_first or _is_capturing():
                return None
            imported = self._wish.attribute.partition(".")[0]
            description, autocast = Description(imported, self._target.parameters(), args, kwargs), _autocast()
        except UnstorableError as error:
            if self._is_first(key := digest(ascii(str(error)))):
                self._exchange.send(Call(key, "", str(error)))
            return None
        if not self._is_first(key := description.key(autocast)):
            return None
        modules = [self._wish.module, *self._definers, *description.imports]
        call = Call(key, description.summary, arguments=description.arguments, imports=(*description.imports,))
        self._exchange.send(self._origin())
        call = replace(call, autocast=autocast, folders=dict(_folders(modules)))
        return _Keeper(self._exchange, self._wish, call, description)

    def _is_first(self, key: str) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new and self._exchange.claim(key)

    def _origin(self) -> Origin:
        if not self._wish.operator or self._definers:
            return Origin(is_autograd=self._target.is_autograd, definer="".join(self._definers))
        if libraries := sorted(sys.modules["torch"].ops.loaded_libraries):
            return Origin(libraries=tuple(libraries))
        return Origin(f"no import defines {self._wish.operator}, so no suite could call it. Define it in a module.")


def _is_capturing() -> bool:
    cuda = sys.modules["torch"].cuda
    return bool(cuda.is_initialized() and cuda.is_current_stream_capturing())


def _autocast() -> str:
    torch = sys.modules["torch"]
    device = next((device for device in ("cuda", "cpu") if torch.is_autocast_enabled(device)), None)
    return f'"{device}", {torch.get_autocast_dtype(device)}' if device else ""


def _folders(modules: Sequence[str]) -> Iterator[tuple[str, str]]:
    for top in dict.fromkeys(module.partition(".")[0] for module in modules):
        module = vars(sys.modules[top]) if top in sys.modules else {}
        if place := next(iter(module.get("__path__") or [module.get("__file__")])):
            yield top, str(Path(place).absolute().parent)


def _values(tensor: Any) -> Array:
    tensors = outside_tests().session.tensors
    with tensors.quietly() if tensors else nullcontext():
        return as_array(tensor)


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _generator_states() -> list[bytes]:
    torch = sys.modules["torch"]
    return [each.get_state().numpy().tobytes() for each in (torch.default_generator, *torch.cuda.default_generators)]


def _faults() -> int:
    seen = outside_tests().session.observation
    return len(seen.findings) + sum(each.stands_alone for each in seen.suspicions.values())


class _Keeper:
    """Keeps one call. Whatever goes wrong with that, the program goes on."""

    def __init__(self, exchange: Exchange, wish: Wish, call: Call, description: Description) -> None:
        self._exchange, self._wish, self._call, self._description = exchange, wish, call, description
        self._calls = self._bytes = 0  # that it has reserved
        self._before: list[tuple[Any, Array, int]] = []  # each input, with its values and version

    def around(self, call: Callable[[], Any]) -> Any:
        self._exchange.send(replace(self._call, left_out="its process ended during the call"))
        with self._leaving_out():
            self._keep_inputs()
        if self._call.left_out:
            return call()
        session = outside_tests().session
        faults, launches, generators = _faults(), session.observation.launches, _generator_states()
        try:
            returned = call()
        except BaseException as error:
            self._leave_out("it had a finding" if _faults() > faults else f"it raised {type(error).__name__}")
            raise
        with self._leaving_out():
            if _faults() > faults:
                raise UnstorableError("it had a finding")
            if _generator_states() != generators:
                raise UnstorableError("it drew random numbers, which differ from backend to backend")
            self._call = replace(self._call, has_kernels=session.observation.launches > launches)
            self._keep_results(returned)
        self._before.clear()
        self._description.tensors.clear()  # the hooks keep this object, and must not keep the tensors
        return returned

    @contextmanager
    def _leaving_out(self) -> Iterator[None]:
        try:
            yield
        except (UnstorableError, GoldenkitError) as error:
            self._leave_out(str(error).rstrip("."))

    def _leave_out(self, reason: str) -> None:
        self._exchange.reserve(self._wish, -self._calls, -self._bytes)
        self._call, self._calls, self._bytes = replace(self._call, left_out=reason), 0, 0
        self._exchange.send(self._call)

    def _reserve(self, calls: int, tensors: Sequence[Any]) -> int:
        nbytes = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
        if isinstance(number := self._exchange.reserve(self._wish, calls, nbytes), str):
            raise UnstorableError(number)
        self._calls, self._bytes = self._calls + calls, self._bytes + nbytes
        return number

    def _store(self, name: str, tensor: Any, array: Array) -> Stored:
        self._exchange.write(self._call.key, name, array)
        if striding_of(tensor) and array.shape != tuple(tensor.shape):
            raise UnstorableError(f"a strided tensor of {tensor.dtype} cannot be stored")
        return Stored.of(name, array, striding_of(tensor), on_host=not tensor.is_cuda)

    def _keep_inputs(self) -> None:
        sources, views = sources_of(self._description)
        number, inputs = self._reserve(1, [source.tensor for source in sources]), []
        for place, source in enumerate(sources):
            try:
                array = _values(source.tensor)
            except GoldenkitError as error:
                raise UnstorableError(f"the argument {source.variable} cannot be stored: {error}") from None
            self._before.append((source.tensor, array, _version(source.tensor)))
            is_tracked = source.requires_grad and sys.modules["torch"].is_grad_enabled()
            inputs.append(Input(self._store(f"src{place}", source.tensor, array), source.variable, is_tracked))
        self._call = replace(self._call, number=number, inputs=tuple(inputs), views=tuple(views))

    def _keep_results(self, returned: Any) -> None:
        found = dict(leaves_of(returned))
        tensors = {path: each for path, each in found.items() if is_torch_tensor(each) and not flaw_of(each)}
        tracked = [
            tensor for each, (tensor, _, _) in zip(self._call.inputs, self._before, strict=True) if each.requires_grad
        ]
        awaiting = {path: each for path, each in tensors.items() if each.requires_grad and tracked}
        self._reserve(0, [*tensors.values(), *awaiting.values(), *(tracked if awaiting else ())])
        inputs = tuple(map(self._with_update, self._call.inputs, self._before))
        if not (tensors or any(each.is_updated for each in inputs)):
            raise UnstorableError("it returned no tensor, and changed none")
        results = []
        for place, (path, tensor) in enumerate(tensors.items()):
            self._exchange.write(self._call.key, name := f"result{place}", array := _values(tensor))
            results.append(Result(path, Stored.of(name, array, on_host=not tensor.is_cuda)))
            if path in awaiting:
                tensor.register_hook(partial(self._keep_gradient, place))
        uncompared = tuple(path for path in found if path not in tensors)
        self._call = replace(self._call, inputs=inputs, results=tuple(results), uncompared=uncompared)
        self._exchange.send(self._call)

    def _with_update(self, given: Input, before: tuple[Any, Array, int]) -> Input:
        tensor, array, version = before
        now = _values(tensor)
        if now.shape != array.shape:
            raise UnstorableError(f"it changed the shape of the argument {given.variable}")
        if known_identical(now, array) and _version(tensor) == version:
            return given
        self._reserve(0, [tensor])
        self._exchange.write(self._call.key, after_name(given.tensor.name), now)
        return replace(given, is_updated=True)

    def _keep_gradient(self, place: int, gradient: Any) -> None:
        """It comes ahead of the function's own backward pass, which may overwrite the gradient."""
        results = list(self._call.results)
        if gradient is None or flaw_of(gradient) or results[place].gradient or self._call.left_out or _is_capturing():
            return
        with self._leaving_out():
            name = f"grad_{place}" if len(results) > 1 else "grad"
            results[place] = replace(results[place], gradient=self._store(name, gradient, _values(gradient)))
            self._call = replace(self._call, results=tuple(results))
            self._exchange.send(self._call)
