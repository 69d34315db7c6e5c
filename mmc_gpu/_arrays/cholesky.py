"""Small least-squares problems inside a program, by Cholesky's method on their normal equations."""

from __future__ import annotations

import math

from mmc_gpu._backends import Array
from mmc_gpu.kernels.programs import routine

RIDGE = 1e-7  # a term that the others explain this well is dropped


@routine
def add_row(gram: Array, terms: Array) -> None:
    for a in range(len(terms)):
        for b in range(a + 1):
            gram[a, b] += terms[a] * terms[b]


@routine
def factor(gram: Array) -> None:
    """The lower triangle, in place, with reciprocals on the diagonal. A zero there drops the term."""
    for a in range(len(gram)):
        pivot = gram[a, a]
        for b in range(a):
            for c in range(b):
                gram[a, b] -= gram[a, c] * gram[b, c]
            gram[a, b] *= gram[b, b]
            pivot -= gram[a, b] * gram[a, b]
        gram[a, a] = 1 / math.sqrt(pivot) if pivot > RIDGE * gram[a, a] else 0.0


@routine
def solve_forward(factors: Array, values: Array) -> None:
    """Leaves what each term adds to those before it: its square is the sum of squares that it explains."""
    for a in range(len(values)):
        for b in range(a):
            values[a] -= factors[a, b] * values[b]
        values[a] *= factors[a, a]


@routine
def solve_backward(factors: Array, values: Array) -> None:
    """Turns that into the coefficients."""
    for a in range(len(values) - 1, -1, -1):
        for b in range(a + 1, len(values)):
            values[a] -= factors[b, a] * values[b]
        values[a] *= factors[a, a]
