"""The values of cudaError_t that sim's runtime returns."""

from enum import IntEnum


class Status(IntEnum):
    INVALID_VALUE = 1
    INVALID_PITCH = 12
    INVALID_DIRECTION = 21
    INVALID_DEVICE = 101
    UNSUPPORTED_LIMIT = 215
    INVALID_HANDLE = 400
    NOT_READY = 600
    ALREADY_REGISTERED = 712
    NOT_REGISTERED = 713
    NOT_SUPPORTED = 801
