"""The reference for layout.cu. Pair t * k + r is token t's choice of rank r."""

import numpy as np

import goldenkit as gk


def lay_out(ids, experts, tile, local):
    """`ids` is [tokens, k], and `local` lists the experts of this rank."""
    k, chosen = ids.shape[1], ids.reshape(-1)
    pair_to_row, cta_batch, cta_limit = np.full((3, chosen.size), -1)
    row_to_token, row_expert = np.full((2, chosen.size + experts * (tile - 1)), -1)

    counts = np.bincount(chosen[np.isin(chosen, local)], minlength=experts)
    first_tiles = np.cumulative_sum(-(-counts // tile), include_initial=True)
    offsets = first_tiles * tile
    for batch, expert in enumerate(local):
        pairs = np.flatnonzero(chosen == expert)
        rows = offsets[expert] + np.arange(pairs.size)
        pair_to_row[pairs], row_to_token[rows], row_expert[rows] = rows, pairs // k, expert
        ctas = np.arange(first_tiles[expert], first_tiles[expert + 1])
        cta_batch[ctas], cta_limit[ctas] = batch, np.minimum((ctas + 1) * tile, offsets[expert] + pairs.size)

    def exact(values, **options):
        return gk.Expect(values.astype(np.int32), rule="exact", **options)

    return {
        "counts": exact(counts),
        "offsets": exact(offsets),
        "permuted_size": exact(offsets[-1:]),
        # Atomics decide the order of an expert's rows.
        "pair_to_row": exact(pair_to_row, groups=chosen.astype(np.int16)),
        "row_to_token": exact(row_to_token, groups=row_expert.astype(np.int16), where=row_to_token >= 0),
        "ctas": exact(first_tiles[-1:]),
        "cta_batch": exact(cta_batch, where=cta_batch >= 0),
        "cta_limit": exact(cta_limit, where=cta_batch >= 0),
    }


def contradictions(pair_to_row, row_to_token, k):
    """Each map may be in any order, but both must be in the same one. A row out of range already fails its golden."""
    pairs = np.flatnonzero((pair_to_row >= 0) & (pair_to_row < row_to_token.size))
    wrong = pairs[row_to_token[pair_to_row[pairs]] != pairs // k]
    if wrong.size:
        pair, row = wrong[0], pair_to_row[wrong[0]]
        yield (
            f"the maps disagree on {wrong.size} of {pairs.size} pairs: pair_to_row puts pair {pair} "
            f"of token {pair // k} in row {row}, but row_to_token has token {row_to_token[row]} there"
        )
