"""Pairs each output element with a golden element of its group, so that order within a group does not matter."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from goldenkit.comparison.rules.values import codes, rank, widen
from goldenkit.core.dtypes import Array, leaves, scalar

# Says which pairs are wrong, given positions in the output and positions in the golden.
PairTest: TypeAlias = Callable[[Array, Array], Array]

LARGEST_SEARCHED_GROUP = 1024
# After one group has failed, searching on only refines the count. These bound the work spent on that.
_ENOUGH_FAILED_GROUPS, _ENOUGH_FAILED_PAIRS = 64, 1 << 21


def pair_up(output: Array, golden: Array, groups: Array, wrong_pairs: PairTest) -> Array:
    """For each position in the flat output, the position of its partner in the flat golden.

    Sorting both sides finds the best pairing of plain numbers under one tolerance. Where it leaves a wrong pair
    (records, complex values, a tolerance per element, or a real fault) the group is searched for a better one.
    """
    output_keys, golden_keys = _sort_keys(output), _sort_keys(golden)
    output_order = np.lexsort([*reversed(output_keys), groups])
    golden_order = np.lexsort([*reversed(golden_keys), groups])
    ids = groups[output_order]
    failed = failed_pairs = 0
    for group in np.unique(ids[wrong_pairs(output_order, golden_order)]):
        span = slice(np.searchsorted(ids, group), np.searchsorted(ids, group, side="right"))
        got, wanted = output_order[span], golden_order[span]
        if got.size <= LARGEST_SEARCHED_GROUP and failed_pairs < _ENOUGH_FAILED_PAIRS:
            fits = ~wrong_pairs(np.repeat(got, got.size), np.tile(wanted, got.size)).reshape(got.size, got.size)
            matched = _maximum_matching(fits)
        else:
            matched = _match_equal([key[got] for key in output_keys], [key[wanted] for key in golden_keys])
        unused = np.ones(got.size, bool)
        unused[matched[matched >= 0]] = False
        matched[matched < 0] = np.flatnonzero(unused)
        remaining = np.count_nonzero(wrong_pairs(got, wanted[matched]))
        if remaining < np.count_nonzero(wrong_pairs(got, wanted)):
            golden_order[span] = wanted[matched]
        if remaining:
            failed, failed_pairs = failed + 1, failed_pairs + got.size**2
        if failed == _ENOUGH_FAILED_GROUPS:
            break
    partners = np.empty_like(golden_order)
    partners[output_order] = golden_order
    return partners


def _sort_keys(values: Array) -> list[Array]:
    """Most significant first. Integer fields lead, because rounding cannot reorder them."""
    exact: list[Array] = []
    rounded: list[Array] = []
    ties: list[Array] = []
    for _, leaf in leaves(values):
        kind = scalar(leaf.dtype).kind
        for column in leaf.reshape(values.size, -1).T:
            for part in (column.real, column.imag) if kind == "complex" else (column,):
                if scalar(part.dtype).inexact:
                    rounded.append(widen(part))
                    ties.append(codes(part))
                else:
                    exact.append(rank(part))
    return exact + rounded + ties


def _maximum_matching(fits: Array) -> Array:
    """For each row its column, or -1, by breadth-first augmenting paths."""
    size = len(fits)
    column_of = np.where(fits.diagonal(), np.arange(size), -1)
    row_of = column_of.copy()
    reached_from = np.full(size, -1)  # kept after a search that fails: those columns lead nowhere
    for first in np.flatnonzero((column_of < 0) & fits.any(axis=1)):
        frontier = np.array([first])
        while frontier.size:
            edges = fits[frontier] & (reached_from < 0)
            columns = np.flatnonzero(edges.any(axis=0))
            reached_from[columns] = frontier[edges[:, columns].argmax(axis=0)]
            free = columns[row_of[columns] < 0]
            if free.size:
                column = free[0]
                while column >= 0:
                    row = reached_from[column]
                    row_of[column] = row
                    column_of[row], column = column, column_of[row]
                reached_from[:] = -1
                break
            frontier = row_of[columns]
    return column_of


def _match_equal(output_keys: list[Array], golden_keys: list[Array]) -> Array:
    """For each output element an equal golden one, or -1."""
    size = output_keys[0].size
    keys = [np.concatenate(sides) for sides in zip(output_keys, golden_keys, strict=True)]
    order = np.lexsort(keys)  # stable, so each run of equal keys has its outputs first
    starts = np.arange(2 * size) == 0
    for key in keys:
        starts[1:] |= key[order[1:]] != key[order[:-1]]
    run, outputs = np.cumsum(starts), np.flatnonzero(order < size)
    partners = outputs + np.bincount(run[outputs])[run[outputs]]
    found = np.append(run, 0)[np.minimum(partners, 2 * size)] == run[outputs]
    matched = np.full(size, -1)
    matched[order[outputs[found]]] = order[partners[found]] - size
    return matched
