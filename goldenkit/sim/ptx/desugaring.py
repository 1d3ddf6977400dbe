"""Rewrites texture fetches, vector registers and arguments in registers as the plainer PTX that the engine runs."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterator

from goldenkit.core.structs import replace
from goldenkit.sim.ptx.parser import Function, Label, Scope, Statement, Variable, bits_of
from goldenkit.sim.ptx.textures import as_calls, is_fetch

_COMPONENT = re.compile(r"([%\w$]+)\.([xyzwrgba])\b")


def desugar(function: Function) -> None:
    """Changes the function in place, if it needs that."""
    scopes = {id(names): names for statement in function.statements for names in statement.scope.maps[:-1]}
    declared = [each for names in scopes.values() for each in names.values()]
    has_vectors = any(isinstance(each, Variable) and each.space == "reg" and each.width > 1 for each in declared)
    own = [each for each in (function.result, *function.parameters) if each and each.space == "reg"]
    if not (has_vectors or own or any(_passes_registers(each) or is_fetch(each) for each in function.statements)):
        return
    operands = " ".join(operand for statement in function.statements for operand in statement.operands)
    mentions = Counter(re.findall(r"[%\w$]+", operands))
    entry, leaving = _in_frame(function)
    rewritten, starts = entry, []
    for statement in function.statements:
        starts.append(len(rewritten))
        if statement.opcode == "ret":
            rewritten += (replace(each, guard=statement.guard) for each in leaving)
        for each in as_calls(statement, mentions) if is_fetch(statement) else [statement]:
            rewritten += _call(each, function) if _passes_registers(each) else _with_scalars(each)
    starts.append(len(rewritten))
    function.statements[:] = [*rewritten, *leaving]
    for label in (each for each in declared if isinstance(each, Label)):
        label.statement = starts[label.statement]


def _register(scope: Scope, name: str) -> Variable | None:
    found = scope.get(name) or scope.get(name.rstrip("0123456789") + "<>")
    return found if isinstance(found, Variable) and found.space == "reg" else None


def _with_scalars(statement: Statement) -> Iterator[Statement]:
    def component(name: str, letter: str) -> str:
        scalar = f"{name}${'xyzw'['xyzwrgba'.index(letter) % 4]}$"
        if not (vector := _register(statement.scope, name)):
            return f"{name}.{letter}"
        home = next(names for names in statement.scope.maps if vector in names.values())
        home.setdefault(scalar, replace(vector, name=scalar, count=1, width=1))
        return scalar

    operands = []
    for operand in statement.operands:
        if (vector := _register(statement.scope, operand)) and vector.width > 1:
            operand = "{" + ",".join(f"{operand}.{letter}" for letter in "xyzw"[: vector.width]) + "}"
        operands.append(_COMPONENT.sub(lambda found: component(found[1], found[2]), operand))
    if whole := re.fullmatch(r"mov\.v[24](\.\w+)", statement.form):
        pairs = zip(*(operand.strip("{}").split(",") for operand in operands), strict=True)
        yield from (replace(statement, form=f"mov{whole[1]}", operands=[*pair]) for pair in pairs)
    else:
        yield replace(statement, operands=operands)


def _as_parameter(register: Variable, scope: Scope, name: str) -> Variable:
    scope[name] = made = replace(register, name=name, space="param", type=f"b{bits_of(register.type)}")
    return made


def _in_frame(function: Function) -> tuple[list[Statement], list[Statement]]:
    """Moves the function's parameters and result to its frame, and returns the copies for its start and its end."""
    if not function.statements:
        return [], []
    first, entry, leaving = function.statements[0], list[Statement](), list[Statement]()
    scope = ChainMap(*first.scope.maps[-2:])
    for number, old in enumerate(function.parameters):
        if old.space == "reg":
            function.parameters[number] = made = _as_parameter(old, scope, f"{old.name}$given")
            entry.append(Statement(f"ld.param.{made.type}", [old.name, f"[{made.name}]"], "", scope, first.place))
    if (result := function.result) and result.space == "reg":
        function.result = made = _as_parameter(result, scope, f"{result.name}$returned")
        leaving.append(Statement(f"st.param.{made.type}", [f"[{made.name}]", result.name], "", scope, first.place))
    return entry, leaving


def _passes_registers(statement: Statement) -> bool:
    if statement.opcode != "call":
        return False
    lists = (operand.strip("()").split(",") for operand in statement.operands if operand.startswith("("))
    return any(_register(statement.scope, name) for names in lists for name in names)


def _call(call: Statement, caller: Function) -> Iterator[Statement]:
    call = replace(call, scope=call.scope.new_child(), operands=[*call.operands])
    after = []
    for position, operand in enumerate(call.operands):
        names = operand.strip("()").split(",") if operand.startswith("(") else []
        for number, name in enumerate(names):
            if register := _register(call.scope, name):
                caller.frame.append(slot := _as_parameter(register, call.scope, f"passed${position}${number}$"))
                names[number] = slot.name
                if position:
                    yield replace(call, form=f"st.param.{slot.type}", operands=[f"[{slot.name}]", name])
                else:
                    after.append(replace(call, form=f"ld.param.{slot.type}", operands=[name, f"[{slot.name}]"]))
        call.operands[position] = f"({','.join(names)})" if names else operand
    yield from (call, *after)
