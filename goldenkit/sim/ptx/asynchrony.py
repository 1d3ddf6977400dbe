"""Decodes asynchronous copies, mbarriers and what is particular to clusters."""

import re
from functools import cache

from goldenkit.sim.engine.abi import AsyncKind
from goldenkit.sim.ptx.emitter import Emitter, UnknownFormError, elements
from goldenkit.sim.ptx.forms import Name, expand, split_name
from goldenkit.sim.ptx.operands import SINK

_SIGNALS = "mbarrier::complete_tx::bytes"
_RANKS = "{,tensor.1d,tensor.2d,tensor.3d,tensor.4d,tensor.5d}"
# The tests hold each of these to a GPU's answers. Words on caching, scope and ordering are left out.
FORMS = expand(
    "cp.async.{ca,cg}.shared.global cp.async.{commit_group,wait_group,wait_all} "
    "cp.async.mbarrier.arrive.{,noinc}.b64 cp.async.bulk.{commit_group,wait_group,wait_group.read} "
    f"cp.async.bulk.{_RANKS}.shared.global.{_SIGNALS}.{{,multicast::cluster}} "
    f"cp.async.bulk.shared.shared.{_SIGNALS} "
    f"cp.async.bulk.{_RANKS}.global.shared.bulk_group "
    "mbarrier.{init,inval,expect_tx,complete_tx}.b64 mbarrier.{arrive,arrive_drop}.{,expect_tx,noComplete}.b64 "
    "mbarrier.{test_wait,try_wait}.{,parity}.b64 barrier.cluster.{arrive,wait} {mapa,getctarank}.{u32,u64} "
    "griddepcontrol.wait"
)
_UNHEEDED = re.compile(r"\.(L2::\w+|tile|cta|cluster|relaxed|release|acquire|aligned)(?=\.|$)")


@cache
def _is_listed(form: str) -> bool:
    return _essence(form) in set(map(_essence, FORMS))


def _essence(form: str) -> tuple[Name, tuple[str, ...]]:
    """Returns what matters of a form: its words in any order, and for a copy, the spaces that it goes to and from."""
    plain = re.sub(r"shared::\w+", "shared", _UNHEEDED.sub("", form))
    spaces = tuple(re.findall(r"\.(shared|global)\b", plain))
    is_named = form.startswith("barrier") and ".cluster" not in form
    return split_name(re.sub(r"\.(shared|global)\b", "", plain)), (spaces if len(spaces) > 1 else ()) + (
        ("named",) if is_named else ()
    )


def decode(out: Emitter, name: Name, operands: list[str]) -> None:
    if not _is_listed(out.statement.form):
        raise UnknownFormError
    words = name.modifiers
    kind = AsyncKind.BULK_COPY if "bulk" in words else AsyncKind.COPY
    if name.opcode == "mbarrier":
        _mbarrier(out, name, operands)
    elif name.opcode == "barrier":
        out.emit("cluster.arrive" if "arrive" in words else "cluster.wait", (), words & {"relaxed"})
    elif name.opcode != "cp":
        places = [*map(out.register, operands[:1]), *(out.value(each, name.types[0]) for each in operands[1:])]
        out.emit(name.opcode, places)
    elif "commit_group" in words:
        out.emit("commit", [kind], ["raw"])
    elif words & {"wait_group", "wait_all"}:
        out.emit("wait_group", [kind, int(operands[0], 0) if operands else 2**32 - 1], {"raw", *words & {"read"}})
    elif "mbarrier" in words:
        out.emit("mbarrier.after_copies", [SINK, out.pointer(operands[0])], words & {"noinc"})
    elif "bulk" in words:
        _bulk_copy(out, name, operands)
    else:
        _small_copy(out, name, operands)


def _small_copy(out: Emitter, name: Name, operands: list[str]) -> None:
    target, source, size, *rest = operands[: len(operands) - ("L2::cache_hint" in name.modifiers)]
    variable = out.variable(rest[0].lstrip("!")) if rest else None
    if variable and variable.type == "pred":  # it says to ignore the source
        read = out.computed("selp.b32", [out.value("0"), out.value(size), out.value(rest[0], "pred")])
    else:
        read = out.value(rest[0] if rest else size)
    out.emit("cp.async", [out.pointer(target), out.pointer(source), read], ["async", "stores"], count=int(size, 0))


def _bulk_copy(out: Emitter, name: Name, operands: list[str]) -> None:
    signals, to_many = _SIGNALS in name.modifiers, "multicast::cluster" in name.modifiers
    (shared, other), rest = operands[:2] if signals else operands[1::-1], operands[2:]
    if "tensor" in name.modifiers:
        other, _, corner = other.strip("[]").partition(",")
        numbers = elements(corner)
    else:
        numbers, rest = rest[:1], rest[1:]
    places = [out.pointer(shared), out.pointer(other), out.pointer(rest[0]) if signals else SINK]
    places += [out.value(rest[1]) if to_many else SINK, *map(out.value, numbers)]
    within = _essence(out.statement.form)[1] == ("shared", "shared")
    modifiers = [
        "raw",
        "async",
        "proxy",
        *(["to_shared"] if signals else []),
        *(["multicast"] if to_many else []),
        *(["from_shared"] if within else []),
    ]
    out.emit(
        "cp.async.bulk",
        (),
        modifiers,
        offset=out.listing(places),
        count=(len(numbers) if "tensor" in name.modifiers else 0),
    )


def _mbarrier(out: Emitter, name: Name, operands: list[str]) -> None:
    words = name.modifiers
    result, address, *numbers = operands if not operands[0].startswith("[") else ["_", *operands]
    if words & {"arrive", "arrive_drop"}:
        action, modifiers = (
            "arrive",
            {"arrival", *words & {"relaxed", "expect_tx"}, *(["drop"] if "arrive_drop" in words else [])},
        )
    else:
        action, modifiers = next(iter(words & {"init", "inval", "expect_tx", "complete_tx"}), "wait"), set()
    number = out.value(numbers[0] if numbers else "1", "u64" if action == "wait" and "parity" not in words else "u32")
    out.emit(f"mbarrier.{action}", [out.register(result), out.pointer(address), number], modifiers)
