"""Kernels that exist to test the launcher."""

import numba


@numba.njit
def scaled_sums(count, points, axes, factor, shift, sums):
    for item in range(count):
        sums[item] = points[item, : len(axes)].sum() * factor + shift


@numba.njit
def warp_totals(count, rows, totals):
    for item in range(count):
        totals[item] = rows[item].sum()


@numba.njit
def misnamed(count, totals):
    totals[:count] = 0
