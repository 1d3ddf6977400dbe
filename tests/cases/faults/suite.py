"""More twins: every `*_ok` must pass, and every `*_bug` must fail with the finding that test_faults.py expects."""

import itertools
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import goldenkit as gk

N = 1024
CPU_ONLY = ("cpu-only",)  # faults that a GPU may or may not show


@dataclass(frozen=True)
class Twin:
    bug: bool

    def inputs(self, rng):
        return {"src0": rng.uniform(-1, 1, N).astype(np.float32)}

    def golden(self, src0):
        return src0

    def run(self, dev, name, *args, grid=N // 256, block=256, types="", shared_mem=0):
        dev.kernel("kernels.cu", f"{name}<{str(self.bug).lower()}{types}>")(grid, block, args, shared_mem=shared_mem)


class OneBlock(Twin):
    tags = CPU_ONLY

    def inputs(self, rng):
        return {"src0": rng.uniform(-1, 1, 256).astype(np.float32)}


class Counts(Twin):
    def inputs(self, rng):
        return {"src0": rng.integers(1, 64, 256, dtype=np.int32)}

    def golden(self, src0):
        return src0.sum(keepdims=True, dtype=np.int32)


@dataclass(frozen=True)
class Unwritten(Twin):
    dtype: type
    byte: int  # that the golden consists of
    rule: str = "default"

    def inputs(self, rng):
        return {"src0": np.full(N * np.dtype(self.dtype).itemsize, self.byte, np.uint8).view(self.dtype)}

    def golden(self, src0):
        return gk.Expect(src0, rule=self.rule)

    def launch(self, dev, src0, output):
        self.run(dev, "skip_one", src0, output, N, types=f", {gk.ctype(self.dtype)}")


@dataclass(frozen=True)
class Stray(Twin):
    kernel: str
    offset: int

    def launch(self, dev, src0, output):
        self.run(dev, self.kernel, src0, output, N, self.offset)


class SlackCopied(Twin):
    def inputs(self, rng):
        return {"src0": rng.uniform(-1, 1, 1001).astype(np.float32)}

    def launch(self, dev, src0, output):
        self.run(dev, "copy_one_more", src0, output, 1001)


class NothingLaunched(Twin):
    def golden(self, src0):
        return gk.Expect(src0, start="src0")

    def launch(self, dev, output):
        dev.kernel("kernels.cu", "skip_one<false, float>")(0 if self.bug else 4, 256, (output, output, N))


class ScratchAssumedZero(Twin):
    def launch(self, dev, src0, output):
        self.run(dev, "through_scratch", src0, dev.empty(N, "float"), output, N)


class MaximumNotInitialised(Twin):
    def golden(self, src0):
        return src0.reshape(32, 32).max(axis=1)

    def launch(self, dev, src0, output):
        self.run(dev, "row_max", src0, output, 32, grid=1, block=32)


class MinimumNotInitialised(Twin):
    def golden(self, src0):
        return src0.reshape(32, 32).min(axis=1)

    def launch(self, dev, src0, output):
        self.run(dev, "row_min", src0, output, 32, grid=1, block=32)


class UnsignedMinimumNotInitialised(Counts):
    tags = CPU_ONLY

    def golden(self, src0):
        return src0.min(keepdims=True)

    def launch(self, dev, src0, output):
        self.run(dev, "unsigned_min", src0, output, grid=1)


class DynamicSharedAssumedZero(Counts):
    def launch(self, dev, src0, output):
        self.run(dev, "dynamic_sum", src0, output, grid=1, shared_mem=4)


class Misaligned(Twin):
    def launch(self, dev, src0, output):
        self.run(dev, "vector_copy", src0, output, 1, grid=1)


class SharedRowOverrun(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "shared_index", src0, output, grid=1)


class SharedPointerOverrun(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "shared_pointer", src0, output, grid=1)


class DynamicSharedTooSmall(OneBlock):
    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "dynamic_copy")(1, 256, (src0, output), shared_mem=1020 if self.bug else 1024)


class TileRefilledEarly(Twin):
    tags = CPU_ONLY

    def golden(self, src0):
        return src0.reshape(-1, 256)[:, ::-1]

    def launch(self, dev, src0, output):
        self.run(dev, "reverse_tiles", src0, output, N // 256, grid=1)


class BarrierAfterShuffles(Counts):
    tags = CPU_ONLY

    def launch(self, dev, src0, output):
        self.run(dev, "block_sum", src0, output, grid=1)


class LostUpdate(Counts):
    def golden(self, src0):
        return gk.Expect(np.bincount(src0, minlength=64).astype(np.int32), start=np.zeros(64, np.int32))

    def launch(self, dev, src0, output):
        self.run(dev, "histogram", src0, output, 256, grid=1)


class LostUpdateBetweenDistantBlocks(Counts):
    tags = CPU_ONLY

    def golden(self, src0):
        return gk.Expect(src0[:1] + src0[-1:], start=np.zeros(1, np.int32))

    def launch(self, dev, src0, output):
        self.run(dev, "add_ends", src0, output, grid=256)


class WorkspaceSharedByBlocks(Twin):
    tags = CPU_ONLY

    def golden(self, src0):
        return src0.reshape(-1, 256)[:, ::-1]

    def launch(self, dev, src0, output):
        self.run(dev, "reverse_blocks", src0, dev.empty(N, np.float32), output)


class BlockOrder(Counts):
    def golden(self, src0):
        return src0.cumsum(dtype=np.int32)

    def launch(self, dev, src0, output):
        self.run(dev, "running_total", src0, output, grid=256, block=1)


class DivergentBarrier(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "divergent_barrier", src0, output, grid=1)


class ShuffleMaskTooWide(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "partial_shuffle", src0, output, grid=1)


class ShuffleFromExitedLane(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "add_from_upper_half", src0, output, grid=1)


class LocalNotInitialised(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "local_sum", src0, output, grid=1)


class LocalArrayNotInitialised(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "local_sums", src0, output, 3, grid=1)


class LocalMinimumNotInitialised(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "local_minimum", src0, output, 1, grid=1)


class LoadBeforeItsTest(Twin):
    tags = CPU_ONLY

    def launch(self, dev, src0, output):
        self.run(dev, "load_then_test", src0, output, N, grid=N // 192 + 1, block=192)


class LocalArrayOverrun(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "local_overrun", src0, output, grid=1)


class OwnLaneLeftOut(OneBlock):
    def launch(self, dev, src0, output):
        self.run(dev, "own_lane_left_out", src0, output, grid=1)


class MissingWarpBarrier(OneBlock):
    def golden(self, src0):
        return src0.reshape(-1, 32)[:, np.minimum(np.arange(1, 33), 31)]

    def launch(self, dev, src0, output):
        self.run(dev, "rotate_in_warp", src0, output, grid=1)


class FailedAssert(Twin):
    def launch(self, dev, src0, output):
        self.run(dev, "asserting", src0, output, N)


class Trap(Twin):
    def launch(self, dev, src0, output):
        self.run(dev, "trapping", src0, output, N)


class NullPointer(Twin):
    def launch(self, dev, src0, output):
        self.run(dev, "optional_bias", src0, None, output, N)


class EndlessSpin(Twin):
    def launch(self, dev, src0, output):
        self.run(dev, "spin", src0, dev.zeros(1, np.int32), output, N)


class ComesAndGoes(Twin):
    launches = itertools.count()

    def launch(self, dev, src0, output):
        unlucky = self.bug and next(self.launches) % 4 == 1
        dev.kernel("kernels.cu", "skip_one<false, float>")(4, 256, (src0, output, N - unlucky))


class GapsOverwritten(Twin):
    def golden(self, src0):
        return gk.Expect(np.pad(src0.reshape(32, 32), ((0, 0), (0, 8))), untouched=np.arange(40) >= 32)

    def launch(self, dev, src0, output):
        self.run(dev, "strided_copy", src0, output, 32, 40, grid=32, block=64)


class Compaction(Twin):
    def golden(self, src0):
        found = np.flatnonzero(src0 > 0).astype(np.int32)
        return {
            "count": gk.Expect(np.int32([found.size]), start=np.zeros(1, np.int32)),
            "indices": gk.Expect(np.pad(found, (0, N - found.size)), where=np.arange(N) < found.size, groups=0),
        }

    def launch(self, dev, src0, output_count, output_indices):
        self.run(dev, "compact", src0, output_count, output_indices, N)


class BrokenInvariant(Compaction):
    def golden(self, src0):
        return {**super().golden(src0), "indices": gk.Expect(np.zeros(N, np.int32), where=False)}

    def check(self, src0, output_count, output_indices):
        if (src0[output_indices[: output_count[0]]] <= 0).any():
            yield "a listed element is not positive"


class FieldUnwritten(Twin):
    def golden(self, src0):
        records = np.zeros(N, np.dtype([("score", np.float32), ("index", np.int16)], align=True))
        records["score"], records["index"] = src0.astype(np.float64) / 3, np.arange(N)
        return gk.Expect(records, rule={"score": "ulp:1", "index": "exact"})

    def launch(self, dev, src0, output):
        self.run(dev, "score", src0, output, N)


def twins():
    for name, operation in list(globals().items()):
        if isinstance(operation, type) and hasattr(operation, "launch") and operation not in (Unwritten, Stray):
            yield name, operation, ()
    yield "UnwrittenZero", Unwritten, (np.float32, 0)
    yield "UnwrittenNaN", Unwritten, (ml_dtypes.bfloat16, 0xFF)
    yield "UnwrittenAllOnes", Unwritten, (np.uint8, 0xFF)
    yield "UnwrittenPoison", Unwritten, (np.uint8, 0x7B)
    yield "UnwrittenTrue", Unwritten, (np.bool_, 1)
    yield "UnwrittenWithinAllowance", Unwritten, (np.float32, 0x3F, "pto")
    for action in ("read", "write"):
        for place, offset in [("JustPast", N), ("FarPast", 1 << 27), ("JustBefore", -1), ("FarBefore", -(1 << 27))]:
            yield f"{action.title()}{place}", Stray, (f"stray_{action}", offset)
    yield "WriteAtWrappedIndex", Stray, ("stray_write", 2**32 - 1)


suite = gk.Suite(
    "Faults",
    {
        f"{name}_{'bug' if bug else 'ok'}": operation(bug, *fields)
        for name, operation, fields in twins()
        for bug in (False, True)
    },
)
