"""A small picture of which elements of an array are marked."""

import numpy as np

from goldenkit.comparison.explain.regions import index_text
from goldenkit.core.dtypes import Array

_LINES, _CELLS = 12, 64


def text_map(marked: Array, considered: Array, meaning: str) -> list[str]:
    if marked.size < 2:
        return []
    if marked.ndim == 1:
        across = _cell_size(marked.size, _CELLS * 4)
        width, down, unit = min(marked.size, across * _CELLS), 1, "element"
        padding = (0, -marked.size % width)
        marked, considered = np.pad(marked, padding), np.pad(considered, padding)
        scale, per_line = f"a cell is {across} elements" if across > 1 else "a cell is an element", width
    else:
        width, unit = marked.shape[-1], "row"
        across, down = _cell_size(width, _CELLS), _cell_size(marked.size // width, _LINES)
        scale, per_line = f"a cell is {down}×{across}" + (", leading axes stacked" if marked.ndim > 2 else ""), down
    hits, seen = (_cell_counts(mask.reshape(-1, width), down, across) for mask in (marked, considered))
    cells = np.select([seen == 0, hits == 0, hits == seen], [" ", ".", "#"], "+")
    leading = marked.shape[:-1] if marked.ndim > 3 else (marked.size,)
    labels = [index_text(number * per_line, leading) for number in range(len(cells))]
    room = max(map(len, labels))
    lines = [f"{unit} {label:>{room}}  {''.join(line).rstrip()}" for label, line in zip(labels, cells, strict=True)]
    return [f"map ({scale}; # all {meaning}, + some, . none):", *(f"  {line}" for line in lines)]


def _cell_size(length: int, most_cells: int) -> int:
    """A power of two, so that cells line up with tiles and warps."""
    return 1 << (-(-length // most_cells) - 1).bit_length()


def _cell_counts(mask: Array, down: int, across: int) -> Array:
    by_line = np.stack([mask[top : top + down].sum(axis=0) for top in range(0, len(mask), down)])
    return np.asarray(np.add.reduceat(by_line, np.arange(0, mask.shape[1], across), axis=1))
