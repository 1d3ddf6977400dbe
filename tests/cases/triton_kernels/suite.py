"""Triton kernels, right and wrong, on each kind of array that `launch` may give them."""

import os
from dataclasses import dataclass

import numpy as np

import goldenkit as gk


def blocks(*lengths):
    return lambda settings: [-(-length // settings["BLOCK"]) for length in lengths]


@dataclass(frozen=True)
class Add:
    n: int
    bug: str | None = None
    block: int = 256

    def inputs(self, rng):
        return {name: rng.standard_normal(self.n, np.float32) for name in "xy"}

    def golden(self, x, y):
        return x + y

    def launch(self, dev, x, y, output):
        from kernels import add

        add[blocks(self.n)](x.array, y.array, output.array, self.n, BLOCK=self.block, BUG=self.bug)


class TunedAdd(Add):
    """Only its last configuration can be wrong, so the ones before it leave a right answer in PyTorch's memory."""

    def add(self, x, y):
        import torch
        from kernels import add, tuned

        total = torch.empty_like(x)
        kernel = tuned(add, {"BLOCK": 256}, {"BLOCK": 16}, {"BLOCK": 128}, {"BLOCK": 256, "BUG": self.bug})
        kernel[blocks(self.n)](x, y, total, self.n)
        return total

    def launch(self, dev, x, y, output):
        output.torch.copy_(self.add(x.torch, y.torch))


class AddAsOperator(TunedAdd):
    def launch(self, dev, x, y, output):
        import torch

        with torch.library._scoped_library("cases", "FRAGMENT") as library:
            library.define("add(Tensor x, Tensor y) -> Tensor")
            library.impl("add", self.add, "CompositeExplicitAutograd")
            output.torch.copy_(torch.ops.cases.add(x.torch, y.torch))


class AddInBackward(TunedAdd):
    def launch(self, dev, x, y, output):
        leaf = x.torch.clone().requires_grad_()
        leaf.register_hook(lambda gradient: self.add(gradient, y.torch))
        leaf.backward(x.torch)
        output.torch.copy_(leaf.grad)


@dataclass(frozen=True)
class Accumulate:
    n: int
    bug: str | None = None

    def inputs(self, rng):
        return {"x": rng.integers(1, 100, self.n, np.int32), "total": np.int32([7])}

    def golden(self, x, total):
        return gk.Expect(total + x.sum(dtype=np.int32), start="total")

    def launch(self, dev, x, total):
        from kernels import accumulate, tuned

        # The first would not compile.
        settings, pruning = [{"BLOCK": 100}, {"BLOCK": 128}, {"BLOCK": 256}], lambda every, *_, **__: every[1:]
        hooks = {"unrestored": {}, "wiped": {"reset_to_zero": ["total"]}}.get(self.bug, {"restore_value": ["total"]})
        if self.bug == "none_as_one_is_left":
            hooks, settings = {}, settings[:2]
        kernel = tuned(accumulate, *settings, prune_configs_by={"early_config_prune": pruning}, **hooks)
        if self.bug == "crash":
            kernel.configs[1].pre_hook = lambda arguments: os._exit(1)
        kernel[blocks(self.n)](x, total, self.n, BUG=self.bug)


@dataclass(frozen=True)
class FirstColumn:
    """Its index wraps at 2 GiB of input."""

    rows: int

    assumes = ("values", "padding", "placement", "seeds")

    def inputs(self, rng):
        return {"x": rng.integers(1, 100, (self.rows, 64), np.int8)}

    def golden(self, x):
        return x[:, 0]

    def launch(self, dev, x, output):
        from kernels import first_column

        first_column[(self.rows,)](x.array, output.array, 64, num_warps=1)


@dataclass(frozen=True)
class Matmul:
    m: int
    n: int
    k: int

    def inputs(self, rng):
        shapes = {"a": (self.m, self.k), "b": (self.k, self.n)}
        return {name: rng.integers(-8, 9, shape).astype(np.float16) for name, shape in shapes.items()}

    def golden(self, a, b):
        return gk.Expect(a.astype(np.float32) @ b.astype(np.float32), rule="exact")

    def launch(self, dev, a, b, output):
        from kernels import matmul, tuned

        kernel = tuned(matmul, *({"BLOCK": 64, "STEP": 32, "num_stages": stages} for stages in (1, 3)))
        kernel[blocks(self.m, self.n)](a.array, b.array, output.array, self.m, self.n, self.k)


@dataclass(frozen=True)
class MatmulOfFloats(Matmul):
    factor: float = 1.0  # by which the kernel then seems to be off

    def inputs(self, rng):
        shapes = {"a": (self.m, self.k), "b": (self.k, self.n)}
        return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}

    def golden(self, a, b):
        return self.factor * (a @ b)

    def launch(self, dev, a, b, output):
        from kernels import matmul

        matmul[blocks(self.m, self.n)](a.array, b.array, output.array, self.m, self.n, self.k, BLOCK=64, STEP=32)


class MatmulByDescriptors(Matmul):
    def launch(self, dev, a, b, output):
        from kernels import matmul_by_descriptors
        from triton.tools.tensor_descriptor import TensorDescriptor

        boxes = ((a, [64, 32]), (b, [32, 64]), (output, [64, 64]))
        descriptors = (TensorDescriptor.from_tensor(buffer.torch, box) for buffer, box in boxes)
        matmul_by_descriptors[blocks(self.m, self.n)](*descriptors, self.k, BLOCK=64, STEP=32)


@dataclass(frozen=True)
class Attention:
    length: int

    def inputs(self, rng):
        return {name: rng.standard_normal((self.length, 32)).astype(np.float16) for name in "qkv"}

    def golden(self, q, k, v):
        weights = np.tril(np.exp(q.astype(np.float64) @ k.astype(np.float64).T / 32**0.5))
        weights /= weights.sum(axis=1, keepdims=True)
        # The kernel rounds each weight to float16, and then the result.
        return gk.Expect((weights @ v).astype(np.float16), atol=2**-10 * (weights @ abs(v)))

    def launch(self, dev, q, k, v, output):
        from kernels import attention

        attention[blocks(self.length)](q, k, v, output, self.length, 32**-0.5, WIDTH=32, BLOCK=64)


suite = gk.Suite(
    "Triton",
    {
        "add": Add(1000),
        "add_uncompilable": Add(1000, block=100),
        "tuned_add": TunedAdd(1000),
        "tuned_add_tail": TunedAdd(1000, "tail"),
        "operator_tail": AddAsOperator(1000, "tail"),
        "backward_tail": AddInBackward(1000, "tail"),
        "accumulate": Accumulate(1000),
        "accumulate_lost_update": Accumulate(1000, "lost_update"),
        "accumulate_unrestored": Accumulate(1000, "unrestored"),
        "accumulate_wiped": Accumulate(1000, "wiped"),
        "accumulate_untuned": Accumulate(1000, "none_as_one_is_left"),
        "matmul": Matmul(100, 80, 208),
        "tf32": MatmulOfFloats(50, 40, 100),
        "tf32_and_wrong": MatmulOfFloats(50, 40, 100, factor=1.05),
        "descriptors": MatmulByDescriptors(100, 80, 208),
        "attention": Attention(150),
        "first_column": FirstColumn(64),
        "tuned_add_overrun": TunedAdd(1000, "overrun"),
        "accumulate_crash": Accumulate(1000, "crash"),
    },
)
