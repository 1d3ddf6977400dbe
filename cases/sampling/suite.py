"""Top-k and top-p sampling over several decoding steps, checked to the exact token.

The uniform draws are an input, and are kept away from the boundaries between tokens, so rounding cannot change the
answer. The parameter sets are those of TensorRT-LLM's tests; the cases tagged `added` cover what those leave out.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

import goldenkit as gk

HERE = Path(__file__).parent
THREADS = 512
LARGEST_K = 1024
LARGEST_VOCAB = 1 << 20
DTYPES = {"float": np.float32, "half": np.float16}
LOG_PROB_RULE = "close:atol=1e-5,rtol=1e-5"


def rounded(probs, dtype):
    """As astype, which takes twenty times as long on some hosts when it has to round to subnormal halves."""
    if dtype == np.float16:
        probs = np.where(probs < 2**-14, np.rint(probs * 2**24) / 2**24, probs)
    return probs.astype(dtype)


def candidates(probs, k):
    """Their probabilities in falling order, their running sums, and the mass that p is a share of. Top-p has no k."""
    values = np.sort(np.asarray(probs, np.float32))[::-1][:k]
    sums = np.cumsum(values, dtype=np.float64)
    return values, sums, sums[-1] if k else 1.0


def draw_token(probs, k, p, u):
    probs = probs.astype(np.float32)
    values, sums, mass = candidates(probs, k)
    rank = min(np.searchsorted(sums, float(u) * float(p) * mass), len(sums) - 1)
    tied = np.flatnonzero(probs == values[rank])  # these rank by token, lowest first
    return tied[rank - np.count_nonzero(values > values[rank])]


def safe_uniforms(rng, probs, k, p):
    """Those of 1000 draws from (0, 1] whose target is too far from every running sum for rounding to matter."""
    _, sums, mass = candidates(probs, k)
    uniforms = 1 - rng.random(1000, np.float32)
    targets = uniforms.astype(np.float64) * float(p) * mass
    margin = 2e-5 * mass if k else 2e-6
    return uniforms[np.searchsorted(sums, targets - margin) == np.searchsorted(sums, targets + margin)]


@dataclass(frozen=True, kw_only=True)
class TopP:
    """Row b of the batch keeps its state in slot 2b. The odd slots must stay zero."""

    dtype: type = np.float32
    batch: int
    vocab: int
    p: float = 1.0
    steps: int = 1
    per_request: bool = False  # each slot draws its own k and p
    skipping: bool = False  # about a fifth of the slots are left alone
    spread: float = 3.0  # logits are uniform in [-spread, spread]
    ties: bool = False  # whole-number logits, so a row has only a few values
    row_sum: float = 1.0  # below 1, a top-p target can lie past the last candidate
    tags: tuple[str, ...] = ()

    k = None
    # The inputs are probabilities, and uniforms from (0, 1] that keep clear of the boundaries between tokens.
    assumes = ("nan", "inf", "-inf", "zeros", "negative", "scaled-up")
    ranges: ClassVar = {
        "dtype": tuple(DTYPES.values()),
        "batch": range(1, 6),
        "vocab": range(1, 10000),
        "p": (0.01, 0.3, 0.9, 1.0),
        "steps": range(1, 4),
        "spread": (3.0, 1e-6),
        "row_sum": (1.0, 0.7),
        **dict.fromkeys(("per_request", "skipping", "ties"), (False, True)),
    }

    def __post_init__(self):
        if self.dtype not in DTYPES.values():
            raise ValueError(f"dtype must be float32 or float16, not {np.dtype(self.dtype)}")
        if min(self.batch, self.steps) < 1:
            raise ValueError(f"batch and steps must be at least 1, not {self.batch} and {self.steps}")
        if not 1 <= self.vocab <= LARGEST_VOCAB:
            raise ValueError(f"vocab must be from 1 to {LARGEST_VOCAB}, not {self.vocab}")
        if not (0 < self.p <= 1 and 0 < self.row_sum <= 1):
            raise ValueError(f"p and row_sum must be above 0 and at most 1, not {self.p} and {self.row_sum}")

    def inputs(self, rng):
        count = 2 * self.batch
        slots = np.arange(0, count, 2, dtype=np.int32)
        top_k, top_p = np.full(count, self.k), np.full(count, self.p, np.float32)
        if self.per_request:
            top_p = 1 - rng.random(count, np.float32)
            if self.k:
                top_k = rng.integers(1, min(LARGEST_K, self.vocab) + 1, count)
        end_ids = rng.integers(0, self.vocab, count, dtype=np.int32)

        probs = np.empty((self.steps, self.batch, self.vocab), self.dtype)
        uniforms = np.empty((self.steps, self.batch), np.float32)
        for step, row in np.ndindex(uniforms.shape):
            slot = slots[row]
            probs[step, row], uniforms[step, row] = self.draw_row(rng, top_k[slot], top_p[slot], end_ids[slot])
        return {
            "probs": probs,
            "uniforms": uniforms,
            "slots": slots,
            **({"top_k": top_k.astype(np.int32)} if self.k else {}),
            "top_p": top_p,
            "end_ids": end_ids,
            "skip": rng.random(count) < (0.2 if self.skipping else 0),
        }

    def draw_row(self, rng, k, p, end_id):
        """One request's probabilities for one step, and a uniform that is safe with them."""
        for _ in range(100):
            logits = rng.uniform(-self.spread, self.spread, self.vocab)
            if self.k == 1 and not self.per_request and rng.random() < 0.1:
                logits[end_id] = self.spread + 1  # a greedy request would hardly ever end by chance
            weights = np.exp((logits.round() if self.ties else logits).astype(self.dtype), dtype=np.float64)
            probs = rounded(weights * (self.row_sum / weights.sum()), self.dtype)
            if (uniforms := safe_uniforms(rng, probs, k, p)).size:
                return probs, uniforms[0]
        raise ValueError(f"at vocab {self.vocab}, rounding could change any draw. Use fewer tokens")

    def golden(self, probs, uniforms, slots, top_p, end_ids, skip, top_k=None):
        steps, count = len(probs), len(end_ids)
        ids, log_probs = np.zeros((count, steps), np.int32), np.zeros((steps, count))
        seq_len, finished = np.zeros(count, np.int32), np.zeros(count, np.uint8)
        for step, row in np.ndindex(uniforms.shape):
            slot = slots[row]
            if skip[slot] or finished[slot]:
                continue
            k = None if top_k is None else top_k[slot]
            token = draw_token(probs[step, row], k, top_p[slot], uniforms[step, row])
            ids[slot, seq_len[slot]] = token
            log_probs[seq_len[slot], slot] = np.log(float(probs[step, row, token]))
            if token == end_ids[slot]:
                finished[slot] = 1
            else:
                seq_len[slot] += 1

        def state(array, rule="exact"):
            return gk.Expect(array, rule=rule, start=np.zeros_like(array))

        return {
            "ids": state(ids),
            "seq_len": state(seq_len),
            "finished": state(finished),
            "log_probs": state(log_probs.astype(np.float32), LOG_PROB_RULE),
            "cum_log_probs": state(log_probs.sum(axis=0).astype(np.float32), LOG_PROB_RULE),
        }

    def launch(self, dev, probs, uniforms, slots, top_p, end_ids, skip, top_k=None, **outputs):
        kernel = dev.kernel(HERE / "sample.cu", f"sample<{gk.ctype(self.dtype)}>")
        state = [outputs[f"output_{name}"] for name in ("ids", "seq_len", "finished", "log_probs", "cum_log_probs")]
        scratch = dev.empty((self.batch, self.vocab), np.uint64)
        for step in range(self.steps):
            inputs = (probs[step], uniforms[step], slots, top_k, top_p, end_ids, skip)
            kernel(self.batch, THREADS, (*inputs, *state, scratch, self.vocab, len(end_ids), self.steps))


@dataclass(frozen=True, kw_only=True)
class TopK(TopP):
    """Only the k likeliest tokens are candidates, and p is a share of their mass."""

    k: int = field()

    ranges: ClassVar = {**TopP.ranges, "k": range(1, LARGEST_K + 1)}

    def __post_init__(self):
        super().__post_init__()
        if not 1 <= self.k <= min(LARGEST_K, self.vocab):
            raise ValueError(f"k must be from 1 to {LARGEST_K} and at most vocab ({self.vocab}), not {self.k}")


LARGE, ADDED = ("large",), ("added",)
VARIANTS = {
    "shared": {},
    "per_request": {"per_request": True},
    "shared_skipping": {"skipping": True},
    "per_request_skipping": {"per_request": True, "skipping": True},
}
IN_EVERY_VARIANT = {
    "topk_Greedy": TopK(batch=6, vocab=4, k=1),
    "topk_Ancestral": TopK(batch=6, vocab=4, k=4),
    "topk_TopKTopP": TopK(batch=16, vocab=4000, k=63, p=0.3, steps=8, tags=LARGE),
    "topp_SmallP": TopP(batch=6, vocab=4, p=0.2),
    "topp_LargeP": TopP(batch=6, vocab=4, p=0.9),
    "topp_Ancestral": TopP(batch=6, vocab=4),
}
SHARED_ONLY = {
    "topk_GreedyLarge": TopK(batch=16, vocab=51200, k=1, steps=8, tags=LARGE),
    "topk_LargeK63": TopK(batch=16, vocab=51200, k=63, steps=8, tags=LARGE),
    "topk_LargeK1024": TopK(batch=16, vocab=51200, k=1024, steps=8, tags=LARGE),
    "topp_LargeVocabSmallP": TopP(batch=32, vocab=51200, p=0.2, steps=16, tags=LARGE),
    "topp_LargeVocabLargeP": TopP(batch=32, vocab=51200, p=0.9, steps=16, tags=LARGE),
}


def standard_cases():
    for type_name, dtype in DTYPES.items():
        for name, operation in IN_EVERY_VARIANT.items():
            for variant, changes in VARIANTS.items():
                yield f"{name}_{type_name}_{variant}", replace(operation, dtype=dtype, **changes)
        for name, operation in SHARED_ONLY.items():
            yield f"{name}_{type_name}_shared", replace(operation, dtype=dtype)
    for name, type_name in [("topk_LargeK1024", "float"), ("topp_LargeVocabLargeP", "half")]:
        operation = replace(SHARED_ONLY[name], dtype=DTYPES[type_name], per_request=True, skipping=True)
        yield f"{name}_{type_name}_per_request_skipping", operation


suite = gk.Suite(
    "Sampling",
    {
        **dict(standard_cases()),
        # Few tokens and several steps, so that requests end at different lengths.
        "topk_greedy_endings": TopK(batch=7, vocab=9, k=1, steps=6, tags=ADDED),
        "topk_endings": TopK(batch=9, vocab=5, k=3, steps=6, per_request=True, skipping=True, tags=ADDED),
        "topp_endings": TopP(dtype=np.float16, batch=9, vocab=5, p=0.9, steps=6, skipping=True, tags=ADDED),
        # Rows that end just either side of a multiple of the block's threads, or of one batch of their loads.
        "topk_ragged": TopK(batch=4, vocab=1025, k=1024, steps=3, tags=ADDED),
        "topk_ragged_ties": TopK(dtype=np.float16, batch=4, vocab=8191, k=63, p=0.9, steps=3, ties=True, tags=ADDED),
        "topk_wide_per_request": TopK(batch=4, vocab=17001, k=1024, steps=2, per_request=True, tags=ADDED),
        "topp_ragged": TopP(batch=4, vocab=8193, p=0.9, steps=3, tags=ADDED),
        "topp_wide_ties": TopP(dtype=np.float16, batch=4, vocab=17001, steps=3, ties=True, tags=ADDED),
        # Probabilities that differ only in their last bits.
        "topk_near_ties": TopK(batch=8, vocab=700, k=300, spread=1e-6, tags=ADDED),
        # Targets past the last candidate, which is one of a tie, or has next to no probability.
        "topp_past_the_last_tie": TopP(batch=6, vocab=37, steps=3, ties=True, row_sum=0.6, tags=ADDED),
        "topp_past_the_last_tiny": TopP(batch=6, vocab=37, steps=2, spread=30.0, row_sum=0.6, tags=ADDED),
    },
    weak={
        "*:output_finished": "with random end ids, often no request ends; the *_endings cases see to that",
        "topp_SmallP_half_per_request_skipping:output_ids": "its few draws among four tokens all happen to be token 0",
    },
)
