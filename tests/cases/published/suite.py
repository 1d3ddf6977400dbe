"""Right kernels in files as people publish them, host code and all. None may need an edit."""

import ml_dtypes
import numpy as np

import goldenkit as gk


class Matmul:
    def inputs(self, rng):
        return {"a": rng.normal(size=(20, 35)).astype(np.float32), "b": rng.normal(size=(35, 17)).astype(np.float32)}

    def golden(self, a, b):
        return (a.astype(np.float64) @ b).astype(np.float32)

    def launch(self, dev, a, b, output):
        dev.kernel("tutorial.cu", "matmul")((2, 2), (16, 16), (a, b, output, 20, 17, 35))


class Histogram:
    def inputs(self, rng):
        return {"text": rng.integers(0, 256, 1000, dtype=np.uint8)}

    def golden(self, text):
        counts = np.bincount(np.minimum(text // 3, 63), minlength=64).astype(np.uint32)
        return gk.Expect(counts, start=np.zeros_like(counts))

    def launch(self, dev, text, output):
        dev.kernel("tutorial.cu", "histogram")(3, 96, (text, text.size, output))


class Stencil:
    def inputs(self, rng):
        return {"image": rng.normal(size=(3, 150)).astype(np.float32), "taps": rng.uniform(size=5).astype(np.float32)}

    def golden(self, image, taps):
        padded = np.pad(image.astype(np.float64), ((0, 0), (2, 2)), "edge")
        return (0.5 + np.lib.stride_tricks.sliding_window_view(padded, 5, axis=1) @ taps).astype(np.float32)

    def launch(self, dev, image, taps, output):
        layout = np.dtype([("in", "u8"), ("out", "u8"), ("height", "i4"), ("width", "i4"), ("stream", "u8")])
        job = np.array((image.ptr, output.ptr, 3, 150, 0), layout)
        blur = dev.kernel("library.cu", "imaging::kernels::blur_rows")
        blur(3, 128, (job,), shared_mem=4 * 154, variables={"c_taps": taps, "d_bias": np.float32(0.5)})


class Transpose:
    """Its file has constants that the host fills, which this kernel does not need."""

    def inputs(self, rng):
        return {"matrix": rng.normal(size=(37, 45)).astype(np.float16)}

    def golden(self, matrix):
        return gk.Expect(matrix.T, rule="bits")

    def launch(self, dev, matrix, output):
        dev.kernel("library.cu", "imaging::kernels::transpose<half>")((2, 2), (32, 8), (output, matrix, 37, 45))


class SiluAndMul:
    def inputs(self, rng):
        return {"src0": rng.normal(size=(4, 2, 70)).astype(np.float32).astype(ml_dtypes.bfloat16)}

    def golden(self, src0):
        gate, up = src0.astype(np.float32).transpose(1, 0, 2)
        return gk.Expect((gate / (1 + np.exp(-gate)) * up).astype(src0.dtype), rule="ulp:2")

    def launch(self, dev, src0, output):
        name = "serve::gate_kernel<__nv_bfloat16, serve::silu<__nv_bfloat16>>"
        dev.kernel("extension.cu", name)(4, 64, (output, src0, 70))


class Rotary:
    def inputs(self, rng):
        angles = rng.uniform(0, 6, (9, 8))
        return {
            "positions": rng.integers(0, 9, 5),
            "query": rng.normal(size=(5, 3, 16)).astype(np.float32),
            "table": np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32),
        }

    def golden(self, positions, query, table):
        (x, y), (cos, sin) = np.split(query, 2, axis=2), np.split(table[positions, None], 2, axis=2)
        return gk.Expect(np.concatenate([x * cos - y * sin, y * cos + x * sin], axis=2), start="query")

    def launch(self, dev, positions, query, table, output):
        dev.kernel("extension.cu", "serve::rotary_kernel<float, true>")(5, 32, (positions, query, table, 3, 16))


class LayerNorm:
    def inputs(self, rng):
        return {"src0": rng.normal(size=(3, 100)).astype(np.float16), "gamma": rng.normal(size=100).astype(np.float16)}

    def golden(self, src0, gamma):
        x = src0.astype(np.float64)
        normal = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)
        return gk.Expect((normal * gamma).astype(np.float16), rule="ulp:2")

    def launch(self, dev, src0, gamma, output):
        dev.kernel("extension.cu", "serve::layer_norm_kernel")(3, 32, (output, src0, gamma, 50))


class Collectives:
    def inputs(self, rng):
        return {"src0": rng.integers(-99, 99, 128, dtype=np.int32)}

    def golden(self, src0):
        me, lane = np.arange(128), np.arange(8)
        tiles, warps, blocks = (src0.reshape(-1, size) for size in (8, 32, 64))
        alike = warps[:, :, None] % 4 == warps[:, None, :] % 4
        same_sign = (warps[:, :, None] > 0) == (warps[:, None, :] > 0)
        rows = [
            me % 64 + 100 * (me // 64) + 64_000,
            me % 8 + 10 * (me % 32 // 8) + 400 + 1000 * (me % 64 // 32),
            tiles[:, 3].repeat(8),
            tiles[:, np.where(lane < 2, lane, lane - 2)],
            tiles[:, np.where(lane < 6, lane + 2, lane)],
            tiles[:, lane ^ 5],
            ((tiles > 0) @ 2**lane).repeat(8),
            ((tiles > 80).any(axis=1) + 2 * (tiles > -80).all(axis=1)).repeat(8),
            (tiles[:, :, None] % 2 == tiles[:, None, :] % 2) @ 2**lane,
            warps.sum(axis=1).repeat(32),
            tiles.min(axis=1).repeat(8),
            tiles.cumsum(axis=1) - tiles,
            (me[::8] + tiles.argmax(axis=1)).repeat(8),
            blocks.cumsum(axis=1),
            blocks.sum(axis=1).repeat(64) * (me % 64 == 0),
            src0.reshape(-1, 16).sum(axis=1).repeat(16) * (me % 16 == 0),
            np.tril(alike, -1).sum(axis=2) + 100 * alike.sum(axis=2),
            (same_sign * warps[:, None, :]).sum(axis=2),
        ]
        return np.array([row.ravel() for row in rows], np.int32)

    def launch(self, dev, src0, output):
        dev.kernel("groups.cu", "collectives")(2, (16, 4), (src0, output))


class Compaction(Collectives):
    def golden(self, src0):
        return gk.Expect(src0[src0 > 0], groups=np.zeros((src0 > 0).sum(), int))

    def launch(self, dev, src0, output):
        dev.kernel("groups.cu", "keep_positive")(2, 64, (src0, dev.zeros(1, "int"), output))


suite = gk.Suite("Published", {name: kind() for name, kind in globals().items() if isinstance(kind, type)})
