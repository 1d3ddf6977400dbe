"""Stands between a function and its callers, whatever name they have for it."""

import inspect
import sys
from collections.abc import Callable
from functools import partial, reduce, wraps
from types import FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

from msgspec import Struct

from goldenkit.core.errors import GoldenkitError
from goldenkit.core.words import did_you_mean

# It takes the real function, and the positional and keyword arguments.
Handler: TypeAlias = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]


class Target(Struct, frozen=True):
    parameters: Callable[[], list[str]]  # the names of its positional arguments, as far as they are known
    is_autograd: bool = False


def intercept_operator(name: str, handler: Handler) -> Target:
    """`name` is like "mylib::rms_norm", and need not be defined yet. Only calls from Python are seen."""
    torch = sys.modules["torch"]
    _divert_method(torch._ops.OpOverloadPacket.__call__, lambda packet: packet._qualified_op_name == name, handler)
    _divert_method(torch._ops.OpOverload.__call__, lambda overload: overload._name.partition(".")[0] == name, handler)

    def parameters() -> list[str]:
        schemas = torch._C._jit_get_schemas_for_operator(name)
        return [argument.name for argument in schemas[0].arguments] if schemas else []

    return Target(parameters)


def intercept_attribute(module: ModuleType, attribute: str, handler: Handler) -> Target:
    *path, last = attribute.split(".")
    owner = reduce(_attribute_of, path, module)
    found, torch = _attribute_of(owner, last), sys.modules.get("torch")
    if operator := _operator_of(found):
        return intercept_operator(operator, handler)
    is_autograd = bool(torch and isinstance(found, type) and issubclass(found, torch.autograd.Function))
    function = found.apply if is_autograd else found
    if isinstance(function, type) or not callable(function) or hasattr(function, "arg_names"):
        raise GoldenkitError(
            f"{module.__name__}:{attribute} is a {type(function).__name__}. Name the Python function, autograd "
            "function or operator that takes the tensors and launches the kernel."
        )
    names = _parameters(function)
    if isinstance(function, MethodType) and isinstance(function.__func__, FunctionType):
        _divert_method(function.__func__, lambda own: own is function.__self__, handler)
    elif isinstance(function, FunctionType):
        _divert(function, handler)
    elif isinstance(call := inspect.getattr_static(type(function), "__call__"), FunctionType):
        _divert_method(call, lambda own: own is function, handler)
    else:
        # Compiled code cannot be changed, so this reaches only those who look it up from now on.
        setattr(owner, last, wraps(function)(lambda *args, **kwargs: handler(function, args, kwargs)))
    return Target(lambda: names, is_autograd)


def _attribute_of(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        title = getattr(owner, "__name__", type(owner).__name__)
        raise GoldenkitError(f"{title} has no {name!r}.{did_you_mean(name, dir(owner))}") from None


def _operator_of(found: Any) -> str:
    if not (torch := sys.modules.get("torch")):
        return ""
    if isinstance(found, torch._ops.OpOverloadPacket):
        return str(found._qualified_op_name)
    found = found._opoverload if isinstance(found, torch.library.CustomOpDef) else found
    return str(found._schema.name) if isinstance(found, torch._ops.OpOverload) else ""


def _parameters(function: Any) -> list[str]:
    owner, torch = getattr(function, "__self__", None), sys.modules.get("torch")
    is_apply = bool(torch and isinstance(owner, type) and issubclass(owner, torch.autograd.Function))
    try:
        parameters = inspect.signature(function.__self__.forward if is_apply else function).parameters.values()
    except (TypeError, ValueError):
        return []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    takes_context = is_apply and torch and function.__self__.setup_context is torch.autograd.Function.setup_context
    return names[1:] if takes_context else names


def _divert_method(function: FunctionType, is_wanted: Callable[[Any], bool], handler: Handler) -> None:
    def choose(original: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if args and is_wanted(args[0]):
            return handler(partial(original, args[0]), args[1:], kwargs)
        return original(*args, **kwargs)

    _divert(function, choose)


def _divert(function: FunctionType, handler: Handler) -> None:
    """Changes the function's code in place, so that references which exist already lead to the handler too."""
    original = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = function.__kwdefaults__
    vars(original).update(vars(function))
    # A function takes only code with as many free variables as its own.
    cells = "".join(f"cell{number}, " for number in range(len(function.__code__.co_freevars)))
    source = f"""
def outer({cells}):
    def recorded(*args, _goldenkit, **kwargs):
        return _goldenkit[0](_goldenkit[1], args, kwargs)
        ({cells})
    return recorded
"""
    exec(compile(source, "<goldenkit record>", "exec"), namespace := dict[str, Any]())
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_goldenkit": (handler, original)}
    function.__code__ = namespace["outer"](*function.__code__.co_freevars).__code__
    vars(function)["__wrapped__"] = original  # for its signature and its source
