"""The four routing methods. Each class has its reference in `select`; `Router` has all that they share."""

from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from expert_layout import contradictions, lay_out
from ml_dtypes import bfloat16

import goldenkit as gk

HERE = Path(__file__).parent  # so that a suite in another folder can use these operations
WARP, BLOCK, TOKENS_PER_BLOCK = 32, 1024, 4
NEAR_TIE = 1e-4  # computed keys this close could swap places in float32
WEIGHT_RULES = {bfloat16: "close:atol=1e-3,rtol=1e-2", np.float32: "close:atol=1e-6,rtol=1e-4"}


def top(keys, n):
    """The indices of each row's n largest keys, largest first; among equal keys, the lowest index first."""
    return np.argsort(-keys, axis=1, kind="stable")[:, :n]


def take(values, ids):
    return np.take_along_axis(values, ids, axis=1)


def gaps(keys, n):
    """From each of a row's n largest keys to the next."""
    return np.diff(np.sort(-keys)[:, : n + 1])


def normalized(values):
    return values / values.sum(axis=1, keepdims=True)


def softmax(x):
    return normalized(np.exp(x - x.max(axis=1, keepdims=True)))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def require(condition, message):
    if not condition:
        raise ValueError(message)


@dataclass(frozen=True)
class Router:
    tokens: int
    experts: int
    k: int
    tile: int
    _: KW_ONLY
    dtype: type = bfloat16  # of the weights
    start: int = 0  # the first local expert
    local_count: int | None = None  # None takes as many as fit
    stride_log2: int = 0
    topk_input: bool = False  # the ids and weights are inputs, and only the layout is built
    tags: tuple[str, ...] = ()

    # Some methods make fields of these.
    mean, groups, kept_groups, scale = 0.0, 0, 0, 1.0
    dtypes = (bfloat16,)
    assumes = ("nan", "inf", "-inf")  # keys that are not finite have no order
    ranges: ClassVar = {
        "tokens": range(1, 300),
        "experts": range(1, 140),
        "k": range(1, 11),
        "tile": (1, 2, 3, 8, 192),
        "start": (0, 1, 5),
        "local_count": (None, 1, 4),
        "stride_log2": (0, 1, 2),
        "topk_input": (False, True),
    }

    def __post_init__(self):
        names = " or ".join(np.dtype(dtype).name for dtype in self.dtypes)
        require(self.dtype in self.dtypes, f"{type(self).__name__} takes dtype {names}, not {self.dtype}")
        require(self.tokens >= 1, f"tokens must be 1 or more, not {self.tokens}")
        require(self.tile >= 1, f"tile must be 1 or more, not {self.tile}")
        require(1 <= self.experts <= BLOCK, f"experts must be from 1 to {BLOCK}, not {self.experts}")
        most = min(self.experts, WARP)
        require(1 <= self.k <= most, f"k must be from 1 to {most} with {self.experts} experts, not {self.k}")
        require(0 <= self.start < self.experts, f"start must be from 0 to {self.experts - 1}, not {self.start}")
        require(0 <= self.stride_log2 <= 10, f"stride_log2 must be from 0 to 10, not {self.stride_log2}")
        require(
            self.local_count is None or 1 <= self.local_count == len(self.local),
            f"local_count={self.local_count} does not fit: give 1 or more, within the {self.experts} experts",
        )

    @property
    def local(self):
        return range(self.start, self.experts, 2**self.stride_log2)[: self.local_count]

    @property
    def score_dtype(self):
        return self.dtype

    def draw_parameters(self, rng):
        """The inputs that all tokens share."""
        return {}

    def near_ties(self, x):
        """The tokens whose choice hangs on rounding. None does while the keys are the scores themselves."""
        return np.zeros(len(x), bool)

    def inputs(self, rng):
        parameters = self.draw_parameters(rng)
        scores, rows = np.empty((self.tokens, self.experts), self.score_dtype), np.arange(self.tokens)
        while rows.size:
            scores[rows] = rng.normal(self.mean, 1, (rows.size, self.experts)).astype(np.float32)
            rows = rows[self.near_ties(scores[rows].astype(np.float64), **parameters)]
        if not self.topk_input:
            return {"scores": scores, **parameters}
        ids, weights = self.route(scores, **parameters)
        return {"ids": ids, "weights": weights}

    def route(self, scores, **parameters):
        ids, weights = self.select(scores.astype(np.float64), **parameters)
        return ids.astype(np.int32), weights.astype(np.float32).astype(self.dtype)

    def golden(self, ids=None, weights=None, **inputs):
        if self.topk_input:
            selection = {"weights": gk.Expect(weights, rule="bits", start="weights")}
        else:
            ids, weights = self.route(**inputs)
            packed = np.zeros(ids.shape, np.dtype([("weight", self.dtype), ("expert", np.int16)], align=True))
            packed["weight"], packed["expert"] = weights, ids
            rule = WEIGHT_RULES[self.dtype]
            selection = {
                "weights": gk.Expect(weights, rule=rule),
                "packed": gk.Expect(packed, rule={"weight": rule, "expert": "exact"}),
            }
        return selection | lay_out(ids, self.experts, self.tile, self.local)

    def check(self, output_pair_to_row, output_row_to_token):
        return contradictions(output_pair_to_row, output_row_to_token, self.k)

    def launch(self, dev, scores=None, bias=None, ids=None, **buffers):
        out = {name.removeprefix("output_"): buffer for name, buffer in buffers.items()}
        tokens, experts, k = self.tokens, self.experts, self.k
        if not self.topk_input:
            ids = dev.empty((tokens, k), np.int32)
            name = f"select_experts<{self.method}, {gk.ctype(scores.dtype)}, {gk.ctype(self.dtype)}>"
            arrays = (scores, bias, out["weights"], out["packed"], ids)
            dev.kernel(HERE / "select.cu", name)(
                -(-tokens // TOKENS_PER_BLOCK),
                (WARP, TOKENS_PER_BLOCK),
                (*arrays, tokens, experts, k, self.groups, self.kept_groups, self.scale),
                shared_mem=4 * TOKENS_PER_BLOCK * experts,
            )

        clear, count, plan, place = (
            dev.kernel(HERE / "layout.cu", name)
            for name in ("clear_counts", "count_pairs", "plan_tiles", "place_pairs")
        )
        local = np.array((self.start, len(self.local), self.stride_log2), "i4,i4,i4")
        pairs, grid, shared = ids.size, -(-ids.size // BLOCK), 4 * experts
        planned = [out[name] for name in ("offsets", "permuted_size", "ctas", "cta_batch", "cta_limit")]
        clear(1, experts, (out["counts"],))
        count(grid, BLOCK, (ids, out["counts"], out["pair_to_row"], pairs, experts, local), shared_mem=shared)
        plan(1, experts, (out["counts"], *planned, self.tile, local), shared_mem=shared)
        place(grid, BLOCK, (ids, out["offsets"], out["pair_to_row"], out["row_to_token"], pairs, k))


@dataclass(frozen=True, kw_only=True)
class Renormalize(Router):
    mean: float = 0.0  # of the scores. At 100, exp overflows, and bfloat16 is so coarse that most tokens have ties.

    method = "Renormalize"
    dtypes = (np.float32, bfloat16)
    ranges: ClassVar = Router.ranges | {"dtype": dtypes, "mean": (0.0, 100.0, -100.0)}

    def select(self, x):
        ids = top(x, self.k)
        return ids, softmax(take(x, ids))


class RenormalizeNaive(Renormalize):
    method = "RenormalizeNaive"
    assumes = (*Router.assumes, "scaled-up")  # shares that underflow in float32 all tie

    def select(self, x):
        shares = softmax(x)
        ids = top(shares, self.k)
        return ids, normalized(take(shares, ids))

    def near_ties(self, x):
        gap = gaps(x, self.k)
        return ((gap > 0) & (gap < NEAR_TIE)).any(axis=1)


class Llama4(Router):
    method = "Llama4"

    def select(self, x):
        ids = top(x, self.k)
        return ids, sigmoid(take(x, ids))


@dataclass(frozen=True, kw_only=True)
class DeepSeekV3(Router):
    groups: int = 1  # with 0 or 1, every expert is a candidate
    kept_groups: int = 1
    scale: float = 1.0
    bias_spread: float = 1.0  # at 1 the bias outweighs the scores, and most experts get no token

    method = "DeepSeekV3"
    score_dtype = np.float32
    assumes = (*Router.assumes, "scaled-up", "scaled-down")  # such sigmoids tie in float32, or sum to 0
    ranges: ClassVar = Router.ranges | {
        "experts": (8, 12, 24, 32, 40, 64, 72, 96, 136),
        "groups": (0, 1, 2, 3, 4, 8, 32),
        "kept_groups": (1, 2, 3, 4),
        "scale": (1.0, 2.5),
        "bias_spread": (1.0, 0.05),
    }

    def __post_init__(self):
        super().__post_init__()
        groups, kept = self.groups, self.kept_groups
        require(0 <= groups <= WARP, f"groups must be from 0 to {WARP}, not {groups}")
        if groups > 1:
            size, rest = divmod(self.experts, groups)
            require(rest == 0, f"groups={groups} must divide the {self.experts} experts")
            require(size >= 2, f"groups={groups} leaves fewer than 2 of the {self.experts} experts in each")
            require(1 <= kept <= groups, f"kept_groups must be from 1 to {groups}, not {kept}")
            require(self.k <= kept * size, f"k={self.k} is more than the {kept * size} experts of the kept groups")

    def draw_parameters(self, rng):
        return {"bias": rng.normal(0, self.bias_spread, self.experts).astype(np.float32).astype(bfloat16)}

    def keys(self, x, bias):
        """Of the experts, with -inf in the dropped groups; and of the groups."""
        keys = sigmoid(x) + bias.astype(np.float64)
        if self.groups <= 1:
            return keys, np.zeros((len(x), 1))
        group_keys = np.sort(keys.reshape(len(x), self.groups, -1))[:, :, -2:].sum(axis=2)
        kept = np.zeros(group_keys.shape, bool)
        np.put_along_axis(kept, top(group_keys, self.kept_groups), True, axis=1)
        return np.where(kept.repeat(self.experts // self.groups, axis=1), keys, -np.inf), group_keys

    def select(self, x, bias):
        ids = top(self.keys(x, bias)[0], self.k)
        return ids, self.scale * normalized(sigmoid(take(x, ids)))

    def near_ties(self, x, bias):
        keys, group_keys = self.keys(x, bias)
        at_the_cut = gaps(group_keys, self.kept_groups)[:, self.kept_groups - 1 :]
        return (np.hstack([gaps(keys, self.k), at_the_cut]) < NEAR_TIE).any(axis=1)
