"""Lets PyTorch code run at any size, in a dry run. Large tensors get no memory, and operators on them do nothing."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from goldenkit.device.host import HOLLOW_BYTES, HostMapping
from goldenkit.device.session import Session
from goldenkit.device.spans import Span, Spans

_META = torch.device("meta")
_BELOW_PYTHON = torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)


class Hollow(TorchDispatchMode):  # type: ignore[misc]
    """Every comparison holds too, so that a test gets past its forward pass, whose results nothing has computed."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # PyTorch would import its compiler for that

    def __torch_dispatch__(self, operator: Any, _: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if operator.namespace != "aten":
            return self._of_extension(operator, tensors, args, kwargs)
        if operator.is_view or torch.Tag.inplace_view in operator.tags or name == "_local_scalar_dense":
            return operator(*args, **kwargs)
        if name in ("equal", "allclose"):
            return True
        if operator is torch.ops.aten.all.default:
            return torch.ones((), dtype=torch.bool, device=tensors[0].device)
        takes_large = any(map(_is_large, tensors))
        if takes_large and name == "nonzero":
            return torch.zeros((0, tensors[0].dim()), dtype=torch.int64, device=tensors[0].device)
        try:
            results, originals = _forms_of_results(operator, args, kwargs)
        except (NotImplementedError, RuntimeError):
            if takes_large:
                raise
            return operator(*args, **kwargs)  # its form depends on values, or else it gives its own error
        if not (takes_large or any(_is_large(each) for each in tree_leaves(results))):
            result = operator(*args, **kwargs)
            return result.zero_() if "empty" in name else result
        device = torch.device(kwargs.get("device") or (max(tensors, key=torch.numel).device if tensors else "cpu"))
        return _with_tensors(results, lambda form: originals.get(id(form), lambda: self._zeros(form, device))())

    def _of_extension(self, operator: Any, tensors: list[Any], args: Any, kwargs: Any) -> Any:
        """Stays in force for the operators that it calls in turn."""
        if not (on_card := [each for each in tensors if each.is_cuda]):
            return operator(*args, **kwargs)
        with self:
            return operator.redispatch(torch._C._dispatch_keys(on_card[0]) & _BELOW_PYTHON, *args, **kwargs)

    def _zeros(self, form: Any, device: Any) -> Any:
        size, session = form.untyped_storage().nbytes(), self._session
        if size <= HOLLOW_BYTES:
            raw = torch.zeros(size, dtype=torch.uint8, device=device)
        else:
            mapping = HostMapping(size, is_hollow=True)
            array = np.asarray(mapping)[:size]
            raw = session.tensor_over(array) if device.type == "cuda" else torch.from_numpy(array)
            session.spans += Spans([span := Span("a tensor", mapping.address, size, 8 * form.element_size())])
            weakref.finalize(mapping, _forget, session, span).atexit = False
        blank = torch.empty(0, dtype=form.dtype, device=device)
        return blank.set_(raw.untyped_storage(), form.storage_offset(), form.shape, form.stride())


def _forget(session: Session, span: Span) -> None:
    session.spans = session.spans.without(span)


def _is_large(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and max(value.untyped_storage().nbytes(), value.numel()) > HOLLOW_BYTES


def _with_tensors(tree: Any, change: Callable[[Any], Any]) -> Any:
    return tree_map(lambda each: change(each) if isinstance(each, torch.Tensor) else each, tree)


def _forms_of_results(operator: Any, args: Any, kwargs: Any) -> tuple[Any, dict[int, Callable[[], Any]]]:
    """Returns its results as tensors without data, and what gives the argument for each that is updated in place."""
    originals: dict[int, Callable[[], Any]] = {}

    def form_of(tensor: Any) -> Any:
        form = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=_META)
        originals[id(form)] = lambda: (tensor, form)[0]  # it keeps the form, and so its id
        return form

    args, kwargs = _with_tensors((args, kwargs), form_of)
    if any(each.name == "device" and each.kwarg_only for each in operator._schema.arguments):
        kwargs["device"] = _META
    kwargs |= dict.fromkeys(kwargs.keys() & {"generator", "pin_memory"})
    return operator(*args, **kwargs), originals
