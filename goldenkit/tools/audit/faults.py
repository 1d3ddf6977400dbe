"""The small faults that can be planted at one node of a syntax tree."""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct
from tree_sitter import Node

from goldenkit.compile.tree import ancestors, descendants, text_of


class Fault(Struct, frozen=True):
    kind: str
    target: Node  # what is replaced
    text: str
    expression: Node  # evaluated whenever the fault takes effect
    shown: str | None = None  # stands for `text` in a diff


def _both_ways(*pairs: tuple[str, str]) -> dict[str, str]:
    return dict(pairs) | {new: old for old, new in pairs}


_BOUNDS = _both_ways(("<", "<="), (">", ">="))
_OPERATORS = {
    **_both_ways(("==", "!="), ("+", "-"), ("<<", ">>"), ("&", "|"), ("&&", "||"), ("++", "--")),
    **_both_ways(("+=", "-="), ("*=", "/="), ("<<=", ">>="), ("&=", "|=")),
    **{"*": "+", "/": "*", "%": "/", "^": "|", "%=": "/=", "^=": "|="},
}
_OPPOSITES = _both_ways(
    *((f"{prefix}min{suffix}", f"{prefix}max{suffix}") for prefix, suffix in [("", ""), ("f", ""), ("f", "f")]),
    *(("__hmin", "__hmax"), ("atomicMin", "atomicMax"), ("__shfl_up_sync", "__shfl_down_sync")),
    *(("__any_sync", "__all_sync"), ("floorf", "ceilf")),
)
_PLAIN_UPDATES = {
    **{"Add": "old + v", "Sub": "old - v", "And": "old & v", "Or": "old | v", "Xor": "old ^ v", "Exch": "v"},
    **{"Min": "v < old ? v : old", "Max": "v > old ? v : old", "CAS": "old == expected ? v : old"},
    **{"Inc": "old >= v ? 0 : old + 1", "Dec": "old == 0 || old > v ? v : old - 1"},
}
_ATOMIC = re.compile(rf"atomic({'|'.join(_PLAIN_UPDATES)})(?:_block|_system)?")
_BARRIER = re.compile(r"__syncthreads|__syncwarp|(?:^|_)(?:sync|wait|arrive)(?:$|_(?!sync))|barrier|fence", re.I)
_INTEGER = re.compile(r"(-?)(0[xX][0-9a-fA-F]+|0[bB][01]+|0|[1-9]\d*)([uUlL]*)")
_REAL = re.compile(r"(-?[\d.]+(?:[eE][-+]?\d+)?)([fFlL]?)")
# Only the memory model can tell that these matter.
OF_MEMORY_MODEL = ("scope", "volatile")
_EXITS = ("return_statement", "break_statement", "continue_statement")


def faults_at(node: Node) -> Iterator[Fault]:
    for plant in _PLANTERS.get(node.type, ()):
        yield from plant(node)


def _changed_operator(node: Node) -> Iterator[Fault]:
    if operator := node.child_by_field_name("operator"):
        for kind, table in (("bound", _BOUNDS), ("operator", _OPERATORS)):
            if operator.type in table:
                yield Fault(kind, operator, table[operator.type], node)


def _dropped_sign(node: Node) -> Iterator[Fault]:
    if (operator := node.child_by_field_name("operator")) and operator.type in ("-", "!", "~"):
        yield Fault("operator", operator, "", node)


def _changed_constant(node: Node) -> Iterator[Fault]:
    text = text_of(node).replace("'", "")
    if node.type in ("true", "false"):
        yield Fault("constant", node, "false" if node.type == "true" else "true", node)
    elif match := _INTEGER.fullmatch(text):
        sign, digits, suffix = match.groups()
        value = int(digits, 0)
        if not digits.isdecimal():
            # A mask loses or gains its lowest bit, where adding one would overflow it.
            yield Fault("constant", node, f"{sign}{value ^ 1:#x}{suffix}", node)
        else:
            # Only an array that is too small is a fault.
            is_size = node.parent is not None and node.parent.type == "array_declarator"
            yield Fault("constant", node, f"{sign}{value - 1 if is_size else value + 1}{suffix}", node)
    elif (match := _REAL.fullmatch(text)) and not match[1].lstrip("-").isdecimal():
        yield Fault("constant", node, f"{float(match[1]) / 2 or 1.0!r}{match[2]}", node)


def _swapped_subscripts(node: Node) -> Iterator[Fault]:
    """a[i][j] becomes a[j][i]."""
    inner = node.child_by_field_name("argument")
    if inner and inner.type == "subscript_expression":
        array, first = (text_of(inner.child_by_field_name(field)) for field in ("argument", "indices"))
        yield Fault("indices", node, array + text_of(node.child_by_field_name("indices")) + first, node)


def _swapped_terms(node: Node) -> Iterator[Fault]:
    """row * width + column becomes column * width + row."""
    product, column = node.child_by_field_name("left"), node.child_by_field_name("right")
    if not (product and column and _operator(node) == "+" and _operator(product) == "*"):
        return
    row, width = product.child_by_field_name("left"), product.child_by_field_name("right")
    if row and not any(part.type in ("binary_expression", "number_literal") for part in (row, column)):
        yield Fault("indices", node, f"{text_of(column)} * {text_of(width)} + {text_of(row)}", node)


def _swapped_axes(node: Node) -> Iterator[Fault]:
    """threadIdx.x becomes threadIdx.y, in a function that uses both."""
    function = next((above for above in ancestors(node) if above.type == "function_definition"), None)
    if function and (match := re.fullmatch(r"(threadIdx|blockIdx|blockDim|gridDim)\.([xy])", text_of(node))):
        other = f"{match[1]}.{'y' if match[2] == 'x' else 'x'}"
        if other in text_of(function):
            yield Fault("indices", node, other, node)


def _dropped_guard(node: Node) -> Iterator[Fault]:
    condition, body = node.child_by_field_name("condition"), node.child_by_field_name("consequence")
    if condition and condition.type == "condition_clause":
        condition = condition.child_by_field_name("value")
    if not (condition and body) or condition.type == "declaration":
        return
    statements = [part for part in body.named_children if part.type != "comment"]
    last = statements[-1] if body.type == "compound_statement" and statements else body
    yield Fault("guard", condition, "false" if last.type in _EXITS else "true", condition)


def _dropped_statement(node: Node) -> Iterator[Fault]:
    if not (action := next(iter(node.named_children), None)):
        return
    target = action.child_by_field_name("left") or action.child_by_field_name("argument")
    to_memory = target is not None and (
        any(part.type in ("subscript_expression", "pointer_expression", "->") for part in descendants(target))
    )
    callee = text_of(_callee(action))
    if action.type == "gnu_asm_expression":
        code = text_of(action.child_by_field_name("assembly_code"))
        yield Fault(
            "barrier" if re.search(r"(?<![\w.:])(m?bar|membar|fence)|wait", code) else "store", action, "", action
        )
    elif _BARRIER.search(callee):
        yield Fault("barrier", action, "", action)
    elif _ATOMIC.fullmatch(callee) or (to_memory and action.type in ("assignment_expression", "update_expression")):
        yield Fault("store", action, "", action)


def _changed_call(node: Node) -> Iterator[Fault]:
    if not (callee := _callee(node)):
        return
    name = text_of(callee)
    if name in _OPPOSITES:
        yield Fault("operator", callee, _OPPOSITES[name], node)
    if (match := _ATOMIC.fullmatch(name)) and (function := node.child_by_field_name("function")):
        operands = "auto expected, auto v" if match[1] == "CAS" else "auto v"
        plain = f"[](auto* p, {operands}) {{ auto old = *p; *p = {_PLAIN_UPDATES[match[1]]}; return old; }}"
        yield Fault("atomic", function, f"({plain})", node, shown=f"plain{match[1]}")


def _narrowed_scope(node: Node) -> Iterator[Fault]:
    callee, text = _callee(node), text_of(node)
    name = text_of(callee)
    if callee and (name == "__threadfence" or (_ATOMIC.fullmatch(name) and "_" not in name and not _is_shared(node))):
        yield Fault("scope", callee, f"{name}_block", node)
    elif text in ("thread_scope_device", "thread_scope_system"):
        yield Fault("scope", node, "thread_scope_block", node)
    elif node.type == "gnu_asm_expression" and (narrow := re.sub(r"\.(gpu|sys|gl)\b", ".cta", text)) != text:
        yield Fault("scope", node, narrow, node)


def _is_shared(call: Node) -> bool:
    """Tells whether its first argument names a __shared__ variable, for which a block is scope enough."""
    *_, root = ancestors(call)
    name = re.search(r"[A-Za-z_]\w*", re.sub(r"^\(\s*\([^()]*\*\)", "", text_of(call.child_by_field_name("arguments"))))
    return bool(name and re.search(rf"__shared__[^;]*\b{name[0]}\b", text_of(root)))


def _dropped_volatile(node: Node) -> Iterator[Fault]:
    """A declaration loses it together with the casts in its initialiser, or it would not compile."""
    is_inner = node.type != "declaration" and any(above.type == "declaration" for above in ancestors(node))
    if not is_inner and any(
        part.type == "type_qualifier" and text_of(part) == "volatile" for part in descendants(node)
    ):
        yield Fault("volatile", node, re.sub(r"\bvolatile\b ?", "", text_of(node)), node)


def _operator(node: Node) -> str:
    return text_of(node.child_by_field_name("operator")) if node.type == "binary_expression" else ""


def _callee(node: Node) -> Node | None:
    """The function's own name, without its namespace, object or template arguments."""
    name = node.child_by_field_name("function") if node.type == "call_expression" else None
    while name and (inner := name.child_by_field_name("name") or name.child_by_field_name("field")):
        name = inner
    return name


_PLANTERS: dict[str, tuple[Callable[[Node], Iterator[Fault]], ...]] = {
    "binary_expression": (_changed_operator, _swapped_terms),
    **dict.fromkeys(("assignment_expression", "update_expression"), (_changed_operator,)),
    "unary_expression": (_dropped_sign,),
    **dict.fromkeys(("number_literal", "true", "false"), (_changed_constant,)),
    "subscript_expression": (_swapped_subscripts,),
    "field_expression": (_swapped_axes,),
    **dict.fromkeys(("if_statement", "conditional_expression"), (_dropped_guard,)),
    "expression_statement": (_dropped_statement,),
    "call_expression": (_changed_call, _narrowed_scope),
    **dict.fromkeys(("identifier", "type_identifier", "gnu_asm_expression"), (_narrowed_scope,)),
    **dict.fromkeys(("declaration", "parameter_declaration", "type_descriptor"), (_dropped_volatile,)),
}
