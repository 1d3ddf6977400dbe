"""An in-place cache update. The other slots must keep their bytes."""

from dataclasses import dataclass

import numpy as np

import goldenkit as gk


@dataclass(frozen=True)
class CacheUpdate:
    capacity: int
    width: int
    tokens: int

    assumes = ("width == 0", "width > 1024")  # for `probe`: a row is a block

    def inputs(self, rng):
        return {
            "cache": rng.normal(size=(self.capacity, self.width)).astype(np.float16),
            "rows": rng.normal(size=(self.tokens, self.width)).astype(np.float16),
            "slots": rng.permutation(self.capacity)[: self.tokens].astype(np.int32),
        }

    def golden(self, cache, rows, slots):
        updated = cache.copy()
        updated[slots] = rows
        others = ~np.isin(np.arange(self.capacity), slots)
        return gk.Expect(updated, rule="bits", start="cache", untouched=others[:, None])

    def launch(self, dev, cache, rows, slots):
        dev.kernel("cache.cu", "update_cache")(self.tokens, self.width, (cache, rows, slots))


suite = gk.Suite("Cache", {"half_update": CacheUpdate(64, 128, 3)})
