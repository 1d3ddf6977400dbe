"""The table of opcodes: how each is decoded, and what the analyses of a function may assume of it."""

from enum import Enum, Flag, auto
from typing import NamedTuple


class Family(Enum):
    """Each has one decoder in decoding.py, which refuses the forms that it does not list."""

    COMPUTE, LOAD, STORE, ATOMIC, SPACE, FENCE, HINT, COLLECTIVE, BARRIER, ASYNCHRONY = range(10)
    BRANCH, BRANCH_BY_INDEX, CALL, END, REGISTERS, MATRIX_MOVE, MMA, WMMA, WGMMA = range(10, 19)


class Trait(Flag):
    NONE = 0
    NO_RESULT = auto()  # its first operand is no destination
    SETS = auto()  # unless it is guarded, it surely sets its destination
    RELAYS = auto()  # a flag's value may pass through it on the way to a test
    EXACT = auto()  # on the way to an index, its result does not depend on how its operands are read
    READS_SIGN = auto()  # its result does depend on that
    KEEPS_SIZE = auto()  # it passes an index on about as large as it is


class Opcode(NamedTuple):
    family: Family
    traits: Trait = Trait.NONE


_F, _T = Family, Trait
OPCODES = {
    "abs": Opcode(_F.COMPUTE, _T.SETS | _T.READS_SIGN),
    "activemask": Opcode(_F.COLLECTIVE),
    "add": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS | _T.EXACT),
    "addc": Opcode(_F.COMPUTE, _T.SETS),
    "and": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS | _T.KEEPS_SIZE),
    "atom": Opcode(_F.ATOMIC, _T.SETS),
    "bar": Opcode(_F.BARRIER),
    "barrier": Opcode(_F.BARRIER),
    "bfe": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS),
    "bfi": Opcode(_F.COMPUTE, _T.SETS),
    "bfind": Opcode(_F.COMPUTE),
    "bmsk": Opcode(_F.COMPUTE),
    "bra": Opcode(_F.BRANCH, _T.NO_RESULT),
    "brev": Opcode(_F.COMPUTE),
    "brx": Opcode(_F.BRANCH_BY_INDEX, _T.NO_RESULT),
    "call": Opcode(_F.CALL, _T.NO_RESULT),
    "clz": Opcode(_F.COMPUTE),
    "cnot": Opcode(_F.COMPUTE),
    "copysign": Opcode(_F.COMPUTE),
    "cos": Opcode(_F.COMPUTE),
    "cp": Opcode(_F.ASYNCHRONY),
    "createpolicy": Opcode(_F.HINT),
    "cvt": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS | _T.READS_SIGN),
    "cvta": Opcode(_F.SPACE, _T.SETS | _T.KEEPS_SIZE),
    "div": Opcode(_F.COMPUTE, _T.SETS | _T.READS_SIGN),
    "dp2a": Opcode(_F.COMPUTE),
    "dp4a": Opcode(_F.COMPUTE),
    "elect": Opcode(_F.COLLECTIVE),
    "ex2": Opcode(_F.COMPUTE, _T.SETS),
    "exit": Opcode(_F.END),
    "fence": Opcode(_F.FENCE),
    "fma": Opcode(_F.COMPUTE, _T.SETS),
    "fns": Opcode(_F.COMPUTE),
    "getctarank": Opcode(_F.ASYNCHRONY),
    "griddepcontrol": Opcode(_F.ASYNCHRONY),
    "isspacep": Opcode(_F.SPACE),
    "ld": Opcode(_F.LOAD, _T.SETS),
    "ldmatrix": Opcode(_F.MATRIX_MOVE, _T.SETS),
    "ldu": Opcode(_F.LOAD),
    "lg2": Opcode(_F.COMPUTE),
    "lop3": Opcode(_F.COMPUTE, _T.SETS),
    "mad": Opcode(_F.COMPUTE, _T.SETS | _T.EXACT),
    "mad24": Opcode(_F.COMPUTE, _T.SETS),
    "madc": Opcode(_F.COMPUTE, _T.SETS),
    "mapa": Opcode(_F.ASYNCHRONY),
    "match": Opcode(_F.COLLECTIVE),
    "max": Opcode(_F.COMPUTE, _T.SETS | _T.READS_SIGN),
    "mbarrier": Opcode(_F.ASYNCHRONY),
    "membar": Opcode(_F.FENCE),
    "min": Opcode(_F.COMPUTE, _T.SETS | _T.READS_SIGN),
    "mma": Opcode(_F.MMA, _T.SETS),
    "mov": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS | _T.KEEPS_SIZE),
    "movmatrix": Opcode(_F.MATRIX_MOVE, _T.SETS),
    "mul": Opcode(_F.COMPUTE, _T.SETS | _T.EXACT),
    "mul24": Opcode(_F.COMPUTE, _T.SETS),
    "nanosleep": Opcode(_F.HINT, _T.NO_RESULT),
    "neg": Opcode(_F.COMPUTE, _T.SETS | _T.KEEPS_SIZE),
    "not": Opcode(_F.COMPUTE, _T.SETS),
    "or": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS | _T.KEEPS_SIZE),
    "popc": Opcode(_F.COMPUTE, _T.SETS),
    "prefetch": Opcode(_F.HINT, _T.NO_RESULT),
    "prefetchu": Opcode(_F.HINT),
    "prmt": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS),
    "rcp": Opcode(_F.COMPUTE, _T.SETS),
    "red": Opcode(_F.ATOMIC, _T.NO_RESULT),
    "redux": Opcode(_F.COLLECTIVE),
    "rem": Opcode(_F.COMPUTE, _T.SETS),
    "ret": Opcode(_F.END),
    "rsqrt": Opcode(_F.COMPUTE, _T.SETS),
    "sad": Opcode(_F.COMPUTE),
    "selp": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS | _T.KEEPS_SIZE),
    "set": Opcode(_F.COMPUTE),
    "setmaxnreg": Opcode(_F.REGISTERS),
    "setp": Opcode(_F.COMPUTE, _T.SETS | _T.READS_SIGN),
    "shf": Opcode(_F.COMPUTE),
    "shfl": Opcode(_F.COLLECTIVE, _T.SETS | _T.RELAYS),
    "shl": Opcode(_F.COMPUTE, _T.SETS | _T.EXACT),
    "shr": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS | _T.READS_SIGN),
    "sin": Opcode(_F.COMPUTE),
    "slct": Opcode(_F.COMPUTE),
    "sqrt": Opcode(_F.COMPUTE, _T.SETS),
    "st": Opcode(_F.STORE, _T.NO_RESULT),
    "stmatrix": Opcode(_F.MATRIX_MOVE),
    "sub": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS | _T.EXACT),
    "subc": Opcode(_F.COMPUTE, _T.SETS),
    "szext": Opcode(_F.COMPUTE),
    "tanh": Opcode(_F.COMPUTE),
    "testp": Opcode(_F.COMPUTE),
    "trap": Opcode(_F.END),
    "vabsdiff2": Opcode(_F.COMPUTE),
    "vabsdiff4": Opcode(_F.COMPUTE),
    "vote": Opcode(_F.COLLECTIVE),
    "wgmma": Opcode(_F.WGMMA),
    "wmma": Opcode(_F.WMMA, _T.SETS),
    "xor": Opcode(_F.COMPUTE, _T.SETS | _T.RELAYS),
}


def has(opcode: str, traits: Trait) -> bool:
    """Tells whether an opcode has any of those traits."""
    return opcode in OPCODES and bool(OPCODES[opcode].traits.value & traits.value)
