"""Lists the forms of the tensor cores' instructions. The tests hold each to a GPU's answers."""

from goldenkit.sim.ptx.forms import expand

_BYTES, _NIBBLES, _FP8 = "{s8,u8}.{s8,u8}", "{s4,u4}.{s4,u4}", "{e4m3,e5m2}.{e4m3,e5m2}"
_HALVES = "{f16.f16.f16.f16,f32.f16.f16.f32,f32.bf16.bf16.f32}"
_TILES = "{m16n16k16,m32n8k16,m8n32k16}"


def _each(lead: str, *patterns: str) -> list[str]:
    return expand(" ".join(f"{lead}.{pattern}" for pattern in patterns))


MMA = _each(
    "mma.sync.aligned.row.col",
    f"{{m16n8k8,m16n8k16}}.{_HALVES}",
    "{m16n8k4,m16n8k8}.f32.tf32.tf32.f32",
    f"{{m16n8k16,m16n8k32}}.f32.{_FP8}.f32",
    f"m16n8k32.f16.{_FP8}.f16",
    f"{{m8n8k16,m16n8k16,m16n8k32}}.{{,satfinite}}.s32.{_BYTES}.s32",
    f"{{m8n8k32,m16n8k32,m16n8k64}}.{{,satfinite}}.s32.{_NIBBLES}.s32",
    "{m8n8k4,m16n8k4,m16n8k8,m16n8k16}.{,rn}.f64.f64.f64.f64",
) + _each(
    "mma.{sp,sp::ordered_metadata}.sync.aligned.row.col",
    f"{{m16n8k16,m16n8k32}}.{_HALVES}",
    "{m16n8k8,m16n8k16}.f32.tf32.tf32.f32",
    f"{{m16n8k32,m16n8k64}}.{{,satfinite}}.s32.{_BYTES}.s32",
    f"m16n8k64.f32.{_FP8}.f32",
    f"{{m16n8k64,m16n8k128}}.s32.{_NIBBLES}.s32",
)
# The layouts of a and b in memory are left out of the name.
WMMA = _each(
    "wmma.mma.sync.aligned",
    f"{_TILES}.{{f16.f16,f32.f32,f32.f16,f16.f32,f32.bf16.bf16.f32}}",
    f"{_TILES}.{{s32.s8.s8.s32,s32.u8.u8.s32}}.{{,satfinite}}",
    "m16n16k8.f32.tf32.tf32.f32",
    "m8n8k4.{,rn}.f64.f64.f64.f64",
)
FRAGMENT_MOVES = [
    *_each("wmma.load.{a,b}.sync.aligned.{row,col}", f"{_TILES}.{{f16,bf16,s8,u8}}", "m16n16k8.tf32", "m8n8k4.f64"),
    *_each("wmma.{load.c,store.d}.sync.aligned.{row,col}", f"{_TILES}.{{f16,f32,s32}}", "m16n16k8.f32", "m8n8k4.f64"),
]
MATRIX_MOVES = expand(
    "{ldmatrix,stmatrix}.sync.aligned.m8n8.{x1,x2,x4}.{,trans}.{,shared,shared::cta}.b16 "
    "movmatrix.sync.aligned.m8n8.trans.b16"
)
# N stands for any multiple of 8 up to 256.
WGMMA = _each(
    "wgmma.mma_async.sync.aligned",
    "m64nNk16.{f16.f16.f16,f32.f16.f16,f32.bf16.bf16}",
    "m64nNk8.f32.tf32.tf32",
    f"m64nNk32.{{f16,f32}}.{_FP8}",
    f"m64nNk32.{{,satfinite}}.s32.{_BYTES}",
)
