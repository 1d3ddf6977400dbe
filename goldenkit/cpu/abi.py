"""The structs of runtime/launch.h."""

import ctypes
from ctypes import c_uint64
from enum import IntEnum


class Space(IntEnum):
    CONSTANT = 0
    INPUT = 1
    GLOBAL = 2
    SHARED = 3


class Action(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2


class Stop(IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    BAD_INDEX = 3
    BARRIER = 4
    CRASH = 5
    UNSUPPORTED = 6
    TIMEOUT = 7
    LAUNCH_BOUNDS = 8


class Region(ctypes.Structure):
    _fields_ = tuple((name, c_uint64) for name in ("begin", "size", "space", "first_write"))


class Access(ctypes.Structure):
    _fields_ = tuple((name, c_uint64) for name in ("code", "address", "size", "action", "block", "thread"))


class Conflict(ctypes.Structure):
    _fields_ = (("earlier", Access), ("later", Access))


class Launch(ctypes.Structure):
    _fields_ = (
        ("entry", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(c_uint64)),
        ("module_begin", c_uint64),
        ("module_end", c_uint64),
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("regions", ctypes.POINTER(Region)),
        ("region_count", c_uint64),
        ("shared_poison", c_uint64),
        ("flush_subnormals", c_uint64),
        ("order", c_uint64),
        ("contended", ctypes.POINTER(c_uint64)),
        ("contended_count", c_uint64),
        ("lead_blocks", c_uint64 * 2),
        ("stop", c_uint64),
        ("fault", Access),
        ("text", ctypes.c_char * 1024),
        ("unset_read", Access),
        ("absent_read", Access),
        ("conflict_count", c_uint64),
        ("conflicts", Conflict * 256),
    )
