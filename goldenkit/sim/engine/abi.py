"""Mirrors the structs and constants of interpreter/instruction.h and interpreter/launch.h."""

from ctypes import POINTER, Structure, c_char, c_double, c_int64, c_uint8, c_uint32, c_uint64, c_void_p
from enum import IntEnum

SHARED_WINDOW, LOCAL_WINDOW = 1 << 60, 2 << 60
WIDE, CONSTANT = 1, 2  # the flags of an operand
MOST_INSTRUCTIONS = 1 << 22  # that a stamp can tell apart
MOST_CONFLICTS = 128


class Stop(IntEnum):
    NONE, OUT_OF_BOUNDS, MISALIGNED, BAD_INDEX, BARRIER, CRASH, TIMEOUT, OUT_OF_STEPS = range(8)


class Action(IntEnum):
    READ, WRITE, ATOMIC = range(3)


class Space(IntEnum):
    GLOBAL, INPUT, CONST, PARAM, SHARED = range(5)


class Flow(IntEnum):
    STRAIGHT, BRANCH, STEERS, PAUSES = range(4)


class Gap(IntEnum):
    NONE, EVERYTHING, WRITERS_FENCE, READERS_FENCE, LOCKS_FENCE, SCOPE, WAIT, PROXY_FENCE = range(8)


class FlightKind(IntEnum):
    COPY, BULK_COPY, PRODUCT = range(3)


class Arithmetic(IntEnum):
    NONE, ADD, SUB, MUL, MAD, SHL, CVT = range(7)


def _each(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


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
        *_each(c_uint32, "space first_write"),
        *_each(c_void_p, "marks earlier"),
    )


class Slot(Structure):
    _fields_ = _each(c_uint32, "offset size")


class Function(Structure):
    _fields_ = _each(c_uint32, "entry frame_size frame first_register register_bytes first_slot")


class Event(Structure):
    _fields_ = (
        *_each(c_uint64, "block address"),
        *_each(c_uint32, "thread instruction action happened"),
        ("callers", c_uint32 * 4),
    )


class Conflict(Structure):
    _fields_ = (*_each(Event, "earlier later"), ("gap", c_uint32))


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
        ("constants", c_void_p),
        ("regions", POINTER(Region)),
        *_each(c_uint32, "function_count region_count register_bytes constant_bytes shared_bytes"),
        *_each(c_uint32 * 3, "grid block cluster"),
        *_each(c_uint32, "poison local_poison resident_blocks cooperative order unoptimised lane_by_lane"),
        ("leaders", c_uint64 * 2),
        *_each(c_uint64, "stamp_budget most_steps"),
        ("tallies", POINTER(Tally)),
        ("chosen", c_uint64 * 8),
        *_each(c_uint32, "chosen_count waits_in_clusters staling"),
        ("steps", c_uint64),
        *_each(c_uint32, "stop conflict_count atomics_met out_of_stamps"),
        *_each(Event, "fault unset_shared unset_local absent_lane unnamed_lane early_read unwaited_store"),
        ("conflicts", Conflict * MOST_CONFLICTS),
        ("text", c_char * 512),
    )
