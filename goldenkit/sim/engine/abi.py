"""Mirrors the types of core/instruction.h and core/request.h. The engine's build checks them against each other."""

from collections.abc import Iterator
from ctypes import POINTER, Structure, c_char, c_double, c_int64, c_uint8, c_uint32, c_uint64, c_void_p, sizeof
from enum import IntEnum

SHARED_WINDOW, LOCAL_WINDOW = 1 << 60, 2 << 60
WIDE, CONSTANT = 1, 2  # the flags of an operand
MOST_INSTRUCTIONS = 1 << 22  # that the race detector can tell apart


class Stop(IntEnum):
    NONE, OUT_OF_BOUNDS, MISALIGNED, MISALIGNED_STRIDE, BAD_INDEX, BARRIER, CRASH, RACE, UNWRITTEN = range(9)
    TIMEOUT, OUT_OF_STEPS, OUT_OF_SECONDS, OUT_OF_RECORDS = range(9, 13)


class Action(IntEnum):
    READ, WRITE, ATOMIC = range(3)


class Order(IntEnum):
    FORWARD, REVERSE, INTERLEAVED = range(3)


class Space(IntEnum):
    GLOBAL, INPUT, CONSTANT, PARAMETER, SHARED = range(5)


class Flow(IntEnum):
    STRAIGHT, BRANCH, STEERS, PAUSES = range(4)


class Gap(IntEnum):
    NONE, EVERYTHING, WRITERS_FENCE, READERS_FENCE, LOCKS_FENCE, SCOPE, WAIT, PROXY_FENCE, WGMMA_FENCE = range(9)


class AsyncKind(IntEnum):
    COPY, BULK_COPY, PRODUCT = range(3)


class Arithmetic(IntEnum):
    NONE, ADD, SUB, MUL, MAD, SHL, CVT = range(7)


def _each(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class NamedHandler(Structure):
    _fields_ = (*_each(c_void_p, "name handler with_number"), ("flow", c_uint8))


class Instruction(Structure):
    _fields_ = (
        ("handler", c_void_p),
        ("modifiers", c_uint64 * 2),
        ("offset", c_int64),
        ("operands", c_uint32 * 9),
        *_each(c_uint32, "second guard"),
        *_each(c_uint8, "type source count flow"),
        *_each(c_uint32, "site region"),
    )


class Region(Structure):
    _fields_ = (
        *_each(c_uint64, "address size"),
        *_each(c_uint32, "space poison poison_unit tracks_reads in_use first_read first_write first_float_atomic"),
        *_each(c_void_p, "marks earlier"),
    )


class Slot(Structure):
    _fields_ = _each(c_uint32, "offset size")


class Function(Structure):
    _fields_ = _each(c_uint32, "entry frame_size frame first_register register_bytes first_slot stack_bytes")


class Event(Structure):
    _fields_ = (
        *_each(c_uint64, "block address"),
        *_each(c_uint32, "thread instruction action happened"),
        ("callers", c_uint32 * 4),
    )


class Conflict(Structure):
    _fields_ = (*_each(Event, "earlier later other_earlier other_later"), ("gap", c_uint32), ("readers", c_uint32 * 32))


class Tally(Structure):
    _fields_ = (
        *_each(c_uint32, "watched is_signed"),
        *_each(c_uint64, "reached active"),
        ("peak", c_double),
        ("wrap", Event),
    )


class Request(Structure):
    _fields_ = (
        ("code", POINTER(Instruction)),
        ("functions", POINTER(Function)),
        ("slots", POINTER(Slot)),
        *_each(c_void_p, "constants regions"),
        *_each(c_uint32, "function_count region_count register_bytes constant_bytes shared_bytes"),
        *_each(c_uint32, "waits_in_clusters uses_heap has_listeners unoptimised by_triton"),
        *_each(c_uint32 * 3, "grid block cluster"),
        *_each(c_uint32, "resident_blocks cooperative registers stack_limit"),
        ("heap_limit", c_uint64),
        *_each(c_uint32, "poison local_poison order lane_by_lane"),
        ("chosen", c_uint64 * 8),
        ("chosen_count", c_uint32),
        *_each(c_uint64, "sample_steps most_steps"),
        ("seconds", c_double),
        ("record_budget", c_uint64),
        *_each(c_uint32, "finds_unwritten is_dependent only_prologue has_marks staling"),
        *_each(Event, "held awaited"),
        ("garbled", c_uint32 * 32),
        ("tallies", POINTER(Tally)),
    )


class Outcome(Structure):
    _fields_ = (
        ("stop", c_uint32),
        ("fault", Event),
        ("text", c_char * 512),
        *_each(c_uint64, "steps blocks_ended"),
        ("idle_seconds", c_double),
        ("atomics_digest", c_uint64),
        *_each(c_uint32, "atomics_met shared_atomics_met used_heap"),
        *_each(Event, "unset_shared unset_local unwritten_read absent_lane unnamed_lane"),
        *_each(Event, "early_read early_write unwaited_store"),
        ("conflicts", POINTER(Conflict)),
        ("printed", c_void_p),
        *_each(c_uint64, "conflict_count printed_size"),
    )


def assertions() -> str:
    """Returns C++ that compiles only if the engine's types are as they are here."""
    checks = "".join(f"static_assert({claim});\n" for claim in _claims())
    return f'#include <cstddef>\n#include "core/machine.h"\nusing AsyncKind = AsyncOperation::Kind;\n{checks}'


def _claims() -> Iterator[str]:
    yield f"kSharedWindow == {SHARED_WINDOW} && kLocalWindow == {LOCAL_WINDOW}"
    yield f"kWide == {WIDE} && kConstant == {CONSTANT}"
    for kind in (Stop, Action, Order, Space, Flow, Gap, AsyncKind, Arithmetic):
        yield from (f"int({kind.__name__}::{member.name.lower()}) == {member.value}" for member in kind)
    for struct in (NamedHandler, Instruction, Region, Slot, Function, Event, Conflict, Tally, Request, Outcome):
        name = struct.__name__
        yield f"sizeof({name}) == {sizeof(struct)}"
        for field, *_ in struct._fields_:
            place = getattr(struct, field)
            yield f"offsetof({name}, {field}) == {place.offset} && sizeof({name}::{field}) == {place.size}"
