"""Lists every form of instruction that the engine accepts. The tests hold each to a GPU's answers."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

_TYPE = re.compile(r"pred|(?:[bus]|b?f|tf)\d+(?:x2)?|e\dm\d(?:x2)?")
_WIDE = "{u16,u32,u64,s16,s32,s64}"
_INTEGER = "{u8,u16,u32,u64,s8,s16,s32,s64}"
_BITS = "{b16,b32,b64}"
_HALF, _BRAIN = "{f16,f16x2}", "{bf16,bf16x2}"
_ROUND, _WHOLE = "{rn,rz,rm,rp}", "{rni,rzi,rmi,rpi}"
_FLOAT_TEST = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"
_INTEGER_TESTS = (f"{{eq,ne}}@.{_BITS}", f"{{eq,ne,lt,le,gt,ge}}@.{_WIDE}", "{lo,ls,hi,hs}@.{u16,u32,u64}")
_FLOAT_TESTS = (f"{_FLOAT_TEST}@.{{,ftz}}.{{f32,f16,f16x2}}", f"{_FLOAT_TEST}@.{{f64,bf16,bf16x2}}")

# The keys give the operands, the result first. T is the first type in the name, S the last, W twice as wide as T,
# u a u32, p a predicate, and k a constant byte.
_PATTERNS = {
    "TT": (
        "mov.{pred,b16,b32,b64,u16,u32,u64,s16,s32,s64,f32,f64} not.{pred,b16,b32,b64} brev.{b32,b64}",
        f"cnot.{_BITS} {{abs,neg}}.{{s16,s32,s64,f64,bf16,bf16x2}} {{abs,neg}}.{{,ftz}}.{{f32,f16,f16x2}}",
        f"{{rcp,sqrt}}.{_ROUND}.{{,ftz}}.f32 {{rcp,sqrt}}.{_ROUND}.f64",
        "{rcp,sqrt,rsqrt,sin,cos,lg2,ex2}.approx.{,ftz}.f32 rcp.approx.ftz.f64 rsqrt.approx.{,ftz}.f64",
        f"tanh.approx.{{f32,f16,f16x2,bf16,bf16x2}} ex2.approx.{_HALF} ex2.approx.ftz.{_BRAIN}",
    ),
    "TTT": (
        f"{{add,sub,div,rem,min,max}}.{_WIDE} {{add,sub}}.sat.s32 {{add,min,max}}.{{u16x2,s16x2}}",
        f"{{min,max}}.relu.{{s32,s16x2}} mul.{{lo,hi}}.{_WIDE} mul24.{{lo,hi}}.{{u32,s32}}",
        "{add.cc,sub.cc,addc,subc,addc.cc,subc.cc}.{u32,s32,u64,s64} {and,or,xor}.{pred,b16,b32,b64}",
        "{add,sub,mul}.{,rn,rz,rm,rp}.{,ftz}.{,sat}.f32 {add,sub,mul}.{,rn,rz,rm,rp}.f64",
        f"{{add,sub,mul}}.{{,rn}}.{{,ftz}}.{{,sat}}.{_HALF} {{add,sub,mul}}.{{,rn}}.{_BRAIN}",
        f"div.{{approx,full,rn,rz,rm,rp}}.{{,ftz}}.f32 div.{_ROUND}.f64 copysign.{{f32,f64}} {{min,max}}.f64",
        "{min,max}.{,ftz}.{,NaN}.{,xorsign.abs}.{f32,f16,f16x2}",
        f"{{min,max}}.{{,NaN}}.{{,xorsign.abs}}.{_BRAIN}",
    ),
    "TTTT": (
        f"mad.{{lo,hi}}.{_WIDE} sad.{_WIDE} mad24.{{lo,hi}}.{{u32,s32}} {{mad,mad24}}.hi.sat.s32",
        "mad.{lo,hi}.cc.{u32,s32,u64,s64} madc.{lo,hi}.{,cc}.{u32,s32,u64,s64}",
        f"{{fma,mad}}.{_ROUND}.{{,ftz}}.{{,sat}}.f32 {{fma,mad}}.{_ROUND}.f64",
        f"fma.rn.{{,ftz}}.{{,sat,relu}}.{_HALF} fma.rn.{{,relu}}.{_BRAIN}",
        "shf.{l,r}.{clamp,wrap}.b32 prmt.b32.{,f4e,b4e,rc8,ecl,ecr,rc16} fns.b32",
        "{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32} {vabsdiff2,vabsdiff4}.{u32.u32.u32,s32.s32.s32}.{,add}",
    ),
    "WTT": ("mul.wide.{u16,u32,s16,s32}",),
    "WTTW": ("mad.wide.{u16,u32,s16,s32}",),
    "TTu": (f"{{shl,shr}}.{_BITS} shr.{_WIDE} szext.{{clamp,wrap}}.{{u32,s32}} bmsk.{{clamp,wrap}}.b32",),
    "uT": ("{popc,clz}.{b32,b64} bfind.{,shiftamt}.{u32,u64,s32,s64}",),
    "TTuu": ("bfe.{u32,u64,s32,s64}",),
    "TTTuu": ("bfi.{b32,b64}",),
    "TTTTk": ("lop3.b32",),
    "pT": ("testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}",),
    "pTT": tuple(f"setp.{test}".replace("@", "") for test in (*_INTEGER_TESTS, *_FLOAT_TESTS)),
    "pTTp": tuple(f"setp.{test}".replace("@", ".{and,or,xor}") for test in (*_INTEGER_TESTS, *_FLOAT_TESTS)),
    "TTTp": (f"selp.{_BITS} selp.{_WIDE} selp.{{f32,f64}}",),
    "TTTS": ("slct.{b32,u32,s32,f32,b64,u64,s64,f64}.{s32,f32}",),
    "TS": (
        f"cvt.{_INTEGER}.{_INTEGER} cvt.sat.{{u8,s8}}.{_WIDE} cvt.sat.{{u16,s16}}.{{u32,u64,s32,s64}}",
        "cvt.sat.{u32,s32}.{u64,s64} cvt.sat.{u8.s8,s8.u8,u16.s16,s16.u16,u32.s32,s32.u32,u64.s64,s64.u64}",
        f"cvt.{_WHOLE}.{{,sat}}.{_INTEGER}.{{f16,f64}} cvt.{_WHOLE}.{{,ftz}}.{{,sat}}.{_INTEGER}.f32",
        f"cvt.{_WHOLE}.{_INTEGER}.bf16 cvt.{_ROUND}.{{f16,f32,f64}}.{_INTEGER} cvt.{_ROUND}.bf16.{_WIDE}",
        f"cvt.{_WHOLE}.{{f16.f16,bf16.bf16,f64.f64}} cvt.{{,rni,rzi,rmi,rpi}}.{{,ftz}}.{{,sat}}.f32.f32",
        f"cvt.{_ROUND}.{{,ftz}}.{{,sat}}.{{f16.f32,f32.f64}} cvt.{_ROUND}.{{f16.f64,bf16.f64,bf16.f32}}",
        "cvt.{,ftz}.{,sat}.{f32.f16,f64.f32} cvt.{,ftz}.f32.bf16 cvt.f64.{f16,bf16} cvt.sat.f64.f64",
        "cvt.{rn,rz}.{relu,satfinite,relu.satfinite}.{f16,bf16}.f32 cvt.{rn,rz}.{f16.bf16,bf16.f16}",
        "cvt.rna.{,satfinite}.tf32.f32 cvt.{rn,rz}.{,relu}.tf32.f32",
        "cvt.rn.satfinite.{,relu}.{e4m3x2,e5m2x2}.f16x2 cvt.rn.{,relu}.f16x2.{e4m3x2,e5m2x2}",
    ),
    "uuu": ("cvt.pack.sat.{u16,s16}.s32",),
    "uuuu": ("cvt.pack.sat.{u8,s8}.s32.b32",),
    "TSS": (
        "cvt.{rn,rz}.{,relu}.{,satfinite}.{f16x2,bf16x2}.f32 cvt.rn.satfinite.{,relu}.{e4m3x2,e5m2x2}.f32",
        f"set.{_FLOAT_TEST}.{{u32.f32,f32.f32,u32.f64,f16.f16,f16x2.f16x2,u32.f16x2,bf16.bf16,bf16x2.bf16x2,u32.bf16x2}}",
        "set.{eq,ne,lt,le,gt,ge}.{u32,s32}.{u32,s32,u64,s64}",
        f"set.{_FLOAT_TEST}.{{u16,s16,u32,s32}}.{{f16,bf16}} set.{_FLOAT_TEST}.s32.{{f16x2,bf16x2,f32}}",
        f"set.{_FLOAT_TEST}.{{f16,bf16}}.f32 set.{_FLOAT_TEST}.ftz.{{f16.f16,f16x2.f16x2,u32.f16x2,u32.f32,f32.f32}}",
    ),
    "TSSp": (f"set.{_FLOAT_TEST}.{{and,or,xor}}.{{f16.f16,f16x2.f16x2,u32.f16x2,bf16x2.bf16x2,u32.f32}}",),
}


def expand(patterns: str) -> list[str]:
    """Returns the names that patterns stand for: "add.{,sat}.s32" is add.s32 and add.sat.s32."""
    pieces = (re.findall(r"\{.*?\}|[^.]+", pattern) for pattern in patterns.split())
    choices = (product(*(part.strip("{}").split(",") for part in parts)) for parts in pieces)
    return [".".join(filter(None, words)) for each in choices for words in each]


# What follows ld and st, or atom and red, apart from the state space and the words on ordering and caching.
TRANSFERS = expand("{,v2,v4}.{b8,u8,s8,b16,u16,s16,b32,u32,s32,f32} {,v2}.{b64,u64,s64,f64} b128")
ATOMICS = expand(
    "{and,or,xor,exch,cas}.{b32,b64} cas.b16 {exch,cas}.b128 {inc,dec}.u32 {min,max}.{u32,s32,u64,s64} "
    "add.{u32,s32,u64,f32,f64} add.noftz.{f16,f16x2,bf16,bf16x2} add.{v2,v4}.f32 "
    "{add,min,max}.noftz.{v2,v4,v8}.{f16,bf16} {add,min,max}.noftz.{v2,v4}.{f16x2,bf16x2}"
)
# Each with its number as a Collective in collectives.cpp.
COLLECTIVES = {
    name: number
    for number, patterns in enumerate(
        (
            "shfl.sync.{up,down,bfly,idx}.b32",
            "vote.sync.{all,any,uni}.pred vote.sync.ballot.b32",
            "match.{any,all}.sync.{b32,b64}",
            "redux.sync.{add,min,max}.{u32,s32} redux.sync.{and,or,xor}.b32",
            "bar.warp.sync",
            "elect.sync",
        )
    )
    for name in expand(patterns)
}
BARRIERS = expand(
    "bar.{,cta}.{sync,arrive,red.popc.u32,red.and.pred,red.or.pred} barrier.{,cta}.{sync,arrive}.{,aligned} "
    "barrier.{,cta}.red.popc.{,aligned}.u32 barrier.{,cta}.red.{and,or}.{,aligned}.pred"
)
SPACE_CHANGES = expand("cvta.{,to}.{global,shared,shared::cta,shared::cluster,local,const,param}.u64")
SPACE_TESTS = expand("isspacep.{global,shared,shared::cta,shared::cluster,local,const,param}")
FENCES = expand(
    "membar.{cta,gl,sys} fence.{,sc,acq_rel,acquire,release}.{cta,cluster,gpu,sys} fence.mbarrier_init.release.cluster "
    "fence.proxy.async.{,global,shared::cta,shared::cluster}"
)
# Nothing is cached and nothing sleeps, so these have nothing to do.
WITHOUT_EFFECT = expand(
    "nanosleep.u32 prefetchu.L1 prefetch.{,global}.{L1,L2} prefetch.global.{L2::evict_last,L2::evict_normal} "
    "griddepcontrol.launch_dependents prefetch.tensormap cp.async.bulk.prefetch.L2.global "
    "createpolicy.fractional.{L2::evict_first,L2::evict_last,L2::evict_normal,L2::evict_unchanged}.b64"
)
REGISTER_CHANGES = expand("setmaxnreg.{dec,inc}.sync.aligned.u32")
CONTROL = expand("{bra,call,ret}.{,uni} brx.idx.{,uni} exit trap")


class Name(NamedTuple):
    """The parts of a form's name. Modifiers may be written in any order."""

    opcode: str
    modifiers: frozenset[str]
    types: tuple[str, ...]


class Form(NamedTuple):
    name: str
    operands: tuple[str, ...]  # their types


@cache
def split_name(form: str) -> Name:
    opcode, *words = form.split(".")
    types = tuple(filter(_TYPE.fullmatch, words))
    return Name(opcode, frozenset(words).difference(types), types)


@cache
def _spellings() -> dict[Name, str]:
    return {split_name(form): form for form in (*COLLECTIVES, *BARRIERS, *FENCES, *WITHOUT_EFFECT, *REGISTER_CHANGES)}


def as_listed(form: str) -> str:
    """Returns a form's name with its modifiers in the order of the lists above."""
    return _spellings().get(split_name(form), form)


def find_form(name: Name) -> Form | None:
    return _forms_like(name.opcode, name.types).get(name)


@cache
def _forms_like(opcode: str, types: tuple[str, ...]) -> dict[Name, Form]:
    """Taking apart every listed name would take longer than decoding a kernel."""
    return {
        split_name(name): _form(name, letters)
        for name, letters in _listed(opcode)
        if name.startswith(f"{opcode}.") and all(each in name for each in types)
    }


def all_forms() -> Iterator[Form]:
    return (_form(name, letters) for name, letters in _listed(""))


@cache
def _listed(containing: str) -> list[tuple[str, str]]:
    """Returns the names of the patterns that contain a word, each with the letters for its operands."""
    patterns = ((each, letters) for letters, lines in _PATTERNS.items() for line in lines for each in line.split())
    return [(name, letters) for pattern, letters in patterns if containing in pattern for name in expand(pattern)]


def _form(name: str, letters: str) -> Form:
    first, last = split_name(name).types[0], split_name(name).types[-1]
    wide = first[0] + {"16": "32"}.get(first[1:], "64")
    types = {"T": first, "S": last, "W": wide, "u": "u32", "p": "pred", "k": "constant"}
    return Form(name, tuple(types[letter] for letter in letters))
