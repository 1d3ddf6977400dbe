"""`gk.compare` on CuPy and PyTorch arrays gives the verdicts that it gives on NumPy's."""

import numpy as np
import pytest
from harness import needs_gpu

import goldenkit as gk
from goldenkit.core.dtypes import TABLE
from goldenkit.cuda.user_arrays import cleared_on_device

DEVICES = {"sim": "cpu", "cuda": "cuda"}
FLOATS = ["float64", "float32", "float16", "bfloat16"]


def variations(rng, name, size):
    """Pairs of output and golden, around the limits and at the edges of what the device may decide."""
    dtype, eps = TABLE[name].dtype, TABLE[name].eps
    for scale in (1e-3, 0.3, 50, *((1e-22, 1e-36, 1e37) if name != "float16" else ())):
        golden = scale * rng.uniform(-1, 1, size)
        # The start is always among what is sampled for the scale.
        for exact in (golden, np.where(np.arange(size) < 512, golden, golden / 64), np.zeros(size)):
            for share in (0, 0.4, 0.999, 1.001, 3):
                output = exact.copy()
                place = rng.choice([0, size - 1, rng.integers(size)])
                output[place] += share * eps * max(abs(exact[place]), min(1, np.sqrt(np.mean(exact**2))))
                yield output.astype(dtype), exact.astype(dtype)
    for got in (np.nan, np.inf, -np.inf, 1.0, -0.0):
        for wanted in (np.nan, np.inf, 0.0):
            output, golden = np.ones((2, size), dtype)
            output[-1], golden[-1] = got, wanted
            yield output, golden


@needs_gpu
@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize(("size", "offset"), [(1, 0), (4099, 0), (4099, 1), (40_001, 0)])
def test_the_device_clears_only_what_the_host_passes(name, size, offset):
    import cupy

    def uploaded(array):
        return cupy.asarray(np.concatenate([array[:offset], array]))[offset:]

    cleared = passed = 0
    for output, golden in variations(np.random.default_rng(size), name, size):
        for rule in ("default", "close:atol=1e-6,rtol=1e-3", "bits"):
            host, used = gk.compare(output, golden, rule), cleared_on_device(uploaded(output), uploaded(golden), rule)
            assert used is None or used == pytest.approx(host.tolerance_used, rel=0.01, abs=1e-6)
            cleared, passed = cleared + (used is not None), passed + host.ok
    assert cleared > 0.6 * passed


@needs_gpu
def test_a_sample_that_misleads_about_the_scale():
    import cupy

    golden = cupy.full((1 << 12, 4096), 1e-3, np.float32)
    golden[::33] = 1  # the tiles that are sampled
    output = golden.copy()
    output[1, 1] += 1e-5
    assert cleared_on_device(output, golden, None) == pytest.approx(
        gk.compare(output.get(), golden.get()).tolerance_used, rel=0.01
    )
    output[1, 1] += 3e-5
    assert gk.compare(output, golden).wrong == 1


@needs_gpu
def test_cupy_views_integers_and_shapes():
    import cupy

    golden = cupy.arange(35, dtype=np.int64).reshape(5, 7) + 2**60
    assert gk.compare(golden.copy(), golden).ok
    assert gk.compare(golden.T, golden.get().T).ok
    assert gk.compare(golden + (golden == 2**60 + 34), golden).wrong == 1
    assert not gk.compare(golden.reshape(7, 5), golden).ok
    assert not gk.compare(golden.view(np.uint64), golden).ok


@pytest.mark.parametrize("name", [*FLOATS, "float8_e4m3fn", "float8_e5m2", "int8", "bool", "complex64"])
def test_pytorch_tensors(backend, name):
    torch = pytest.importorskip("torch")
    values = np.arange(12).reshape(3, 4) % 5
    golden, tensor = values.astype("f4").astype(TABLE[name].dtype), torch.tensor(values).float().to(DEVICES[backend])
    tensor = tensor.requires_grad_().to(getattr(torch, name))
    gk.assert_matches(tensor, golden)
    gk.assert_matches(tensor.T, golden.T)
    gk.assert_matches(tensor[1, 1], golden[1, 1])
    gk.assert_matches(tensor[:0], tensor[:0])
    gk.assert_matches(tensor.clone(), tensor)
    with pytest.raises(AssertionError, match="elements are wrong"):
        gk.assert_matches(tensor[1:], tensor[:-1])


def test_a_tensor_that_wraps_others_is_compared_by_its_values(backend):
    torch = pytest.importorskip("torch")
    from torch.testing._internal.two_tensor import TwoTensor

    ones, zeros = (
        TwoTensor(*(torch.full((64,), value, device=DEVICES[backend]) for _ in "ab")) for value in (1.0, 0.0)
    )
    try:
        assert not gk.compare(ones, zeros).ok
    except gk.GoldenkitError as error:
        assert "Pass a plain tensor" in str(error)
