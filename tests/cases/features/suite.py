"""Right kernels that use every part of the launch interface. A failure here is a false alarm."""

import ml_dtypes
import numpy as np

import goldenkit as gk

N = 1024


def started_at_zero(total):
    return gk.Expect(np.array([total]), start=np.zeros(1, total.dtype))


class Floats:
    def inputs(self, rng):
        return {"src0": rng.uniform(-1, 1, N).astype(np.float32)}


class Integers:
    def inputs(self, rng):
        return {"src0": rng.integers(-99, 99, N, dtype=np.int32)}


class Grid3D:
    def inputs(self, rng):
        return {}

    def golden(self):
        return (1000 * np.arange(24)[:, None] + np.arange(60)).astype(np.int32)

    def launch(self, dev, output):
        dev.kernel("kernels.cu", "index")((2, 3, 4), (5, 4, 3), (output,))


class Transpose:
    def inputs(self, rng):
        return {"matrix": rng.normal(size=(37, 53)).astype(np.float16)}

    def golden(self, matrix):
        return gk.Expect(matrix.T, rule="bits")

    def launch(self, dev, matrix, output):
        dev.kernel("kernels.cu", "tiles::transpose<__half, 16>")((4, 3), (16, 16), [matrix, output, *matrix.shape])


class LargeDynamicShared:
    def inputs(self, rng):
        return {"src0": rng.normal(size=20_000)}

    def golden(self, src0):
        return src0[::-1]

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "reverse_in_shared<double>")(1, 256, (src0, output, src0.size), shared_mem=src0.nbytes)


class Softmax:
    def inputs(self, rng):
        return {"src0": rng.normal(size=(9, 100)).astype(np.float32).astype(ml_dtypes.bfloat16)}

    def golden(self, src0):
        weights = np.exp(src0.astype(np.float64))
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float16)

    def launch(self, dev, src0, output):
        dev.kernel("softmax.cu", "softmax")(len(src0), 128, (src0, output, np.int64(100)))


class EarlyExit(Integers):
    def golden(self, src0):
        return src0[99::-1]

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "early_exit")(1, 256, (src0, output, 100))


class SinglePassSum(Integers):
    def golden(self, src0):
        return src0.sum(dtype=np.int32)

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "single_pass_sum")(8, 128, (src0, dev.empty(8, "int"), output))


class SpinLock(Integers):
    def golden(self, src0):
        return started_at_zero(src0.sum(dtype=np.int32))

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "locked_sum")(16, 64, (src0, dev.zeros(1, "int"), output))


class GridBarrier(Integers):
    def golden(self, src0):
        return src0[::-1] - src0

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "grid_barrier")(16, 64, (src0, dev.empty(N, "int"), dev.zeros((), "int"), output))


class HarmlessRaces(Floats):
    def golden(self, src0):
        return {"maximum": started_at_zero(src0.max()), "flag": started_at_zero(np.int32(1))}

    def launch(self, dev, src0, output_maximum, output_flag):
        dev.kernel("kernels.cu", "maximum_and_flag")(4, 256, (src0, output_maximum, output_flag))


class FloatAtomics(Floats):
    def golden(self, src0):
        return started_at_zero(np.float32(src0.sum(dtype=np.float64)))

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "float_sum")(4, 256, (src0, output))


class Vectors(Floats):
    def golden(self, src0):
        return gk.Expect((src0.reshape(-1, 4) * np.float32([1, 2, 3, 4])).astype(np.float16), rule="bits")

    def launch(self, dev, src0, output):
        dev.kernel("types.cu", "vectors")(1, 256, (src0, output))


class PackedFp4:
    def inputs(self, rng):
        return {"src0": rng.uniform(-7, 7, (4, 64)).astype(np.float32)}

    def golden(self, src0):
        return gk.Expect(src0.astype(ml_dtypes.float4_e2m1fn), rule="bits")

    def launch(self, dev, src0, output):
        for row in range(4):
            dev.kernel("types.cu", "quantise")(1, 32, (src0[row], output[row]))


class Complex:
    def inputs(self, rng):
        return {"src0": rng.normal(size=128).astype(np.float32).view(np.complex64)}

    def golden(self, src0):
        return src0.conj()

    def launch(self, dev, src0, output):
        dev.kernel("types.cu", "conjugate")(1, 64, (src0, output))


class ByValue(Floats):
    def golden(self, src0):
        return -(src0 * np.float32(1.5) + np.float32(3 + 0.25 + 42 + 5))

    def launch(self, dev, src0, output):
        layout = np.dtype([("in", "u8"), ("out", "u8"), ("scale", "f8"), ("repeats", "i2")], align=True)
        job = np.array((src0.ptr, output.ptr, 0.5, 3), layout)
        dev.kernel("types.cu", "by_value")(4, 256, (job, 1, True, 2**64 - 1, 0.25, (6, 7), -5))


class OptionsSlicesAndViews(Integers):
    def golden(self, src0):
        return src0 + np.repeat(np.int32([2, 5]), N // 2)

    def launch(self, dev, src0, output):
        half = N // 2
        dev.kernel("kernels.cu", "add_step<int>", ("-DSTEP=2",))(2, 256, (src0[:half], output[:half], half))
        other = dev.kernel("kernels.cu", "add_step<int>", ("--define-macro", "STEP=5", "-arch=sm_90a", "--fmad=false"))
        other(2, 256, (src0.view("u8")[4 * half :].view("int"), output.reshape(2, -1)[1].ptr, half))


class ArrayLibrary(Integers):
    def golden(self, src0):
        return 2 * src0 + 1

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "add_step<int>")(4, 256, (src0.array * 2, output, N))
        output.array[...] += 1


class NoKernelAtAll(Softmax):
    def golden(self, src0):
        return src0

    def launch(self, dev, src0, output):
        output.array[...] = src0.array


class Empty:
    def inputs(self, rng):
        return {"src0": np.zeros((0, 3), np.int32)}

    def golden(self, src0):
        return src0

    def launch(self, dev, src0, output):
        dev.kernel("kernels.cu", "add_step<int>")(0, 256, (src0, output, 0))


class InlinePtx:
    requires = "ptx"

    def inputs(self, rng):
        return {}

    def golden(self):
        return np.arange(64, dtype=np.int32) % 32

    def launch(self, dev, output):
        dev.kernel("kernels.cu", "lane_ids")(1, 64, (output,))


class Cluster(InlinePtx):
    def golden(self):
        return np.arange(64, dtype=np.int32)

    def launch(self, dev, output):
        dev.kernel("kernels.cu", "clustered")(2, 32, (output,))


class Cub(Integers):
    requires = "ptx"

    def golden(self, src0):
        return src0[:256].sum(dtype=np.int32)

    def launch(self, dev, src0, output):
        dev.kernel("libraries.cu", "cub_sum")(1, 256, (src0, output))


class LargeTiles(Cub):
    def golden(self, src0):
        return src0.reshape(-1, 128).sum(1, np.int32).repeat(128)

    def launch(self, dev, src0, output):
        dev.kernel("libraries.cu", "sum_tiles")(N // 256, 256, (src0, output))


class CubSort(Cub):
    def golden(self, src0):
        return np.sort(src0).cumsum(dtype=np.int32)

    def launch(self, dev, src0, output):
        dev.kernel("libraries.cu", "sort_and_scan")(1, 256, (src0, output))


class NamedBarriers(Cub):
    def golden(self, src0):
        return src0.reshape(-1, 64)[:, ::-1]

    def launch(self, dev, src0, output):
        dev.kernel("specialised.cu", "produce_and_consume")(1, 128, (src0, output, N // 64))


class BarrierFromTwoLines(Cub):
    def golden(self, src0):
        return src0[:128][::-1]

    def launch(self, dev, src0, output):
        dev.kernel("specialised.cu", "swap_halves")(1, 128, (src0, output))


class LockWithinAWarp(Cub):
    def golden(self, src0):
        return started_at_zero(src0[:128].sum(dtype=np.int32))

    def launch(self, dev, src0, output):
        dev.kernel("specialised.cu", "locked_sum")(2, 64, (src0, dev.zeros(1, np.int32), output))


class ChainOfBlocks(Cub):
    """More blocks than a GPU holds at once, each waiting for the one before."""

    def golden(self, src0):
        return np.resize(src0, 5000).cumsum(dtype=np.int32)

    def launch(self, dev, src0, output):
        dev.kernel("specialised.cu", "chained_scan")(5000, 1, (src0, dev.zeros(5000, np.int32), output))


suite = gk.Suite(
    "Features",
    {name: kind() for name, kind in globals().items() if isinstance(kind, type) and hasattr(kind, "launch")},
)
