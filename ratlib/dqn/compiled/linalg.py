"""Matrix kernels on float32 arrays whose rows are whole vectors."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ratlib.dqn.compiled.vector import (
    LANES,
    fma,
    kernel,
    load,
    lowest_bit,
    nonzero_bits,
    splat,
    store,
    total,
)
from ratlib.dqn.config import Floats32

PANEL = 4 * LANES  # Columns summed at once; a layer's width is a multiple of it


class Sparse(NamedTuple):
    """The non-zero entries of each row of a matrix. Unsigned indices skip Numba's wraparound."""

    sizes: NDArray[np.uint32]
    column: NDArray[np.uint32]
    value: Floats32


def sparse(rows: int, columns: int) -> Sparse:
    shape = (rows, columns + 4)  # An odd stride keeps the rows out of each other's cache sets.
    return Sparse(np.zeros(rows, np.uint32), np.zeros(shape, np.uint32), zeros(*shape))


def zeros(*shape: int) -> Floats32:
    """A zero array that starts on a cache line."""
    size = math.prod(shape)
    buffer = np.zeros(size + LANES, dtype=np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(shape)


@kernel
def compress(dense: Floats32, rows: int, by_row: Sparse, by_column: Sparse) -> None:
    """List the non-zero entries of ``dense[:rows]``, and those of its transpose."""
    for column in range(len(by_column.sizes)):
        by_column.sizes[column] = 0
    for i in range(np.uint64(rows)):
        n = np.uint64(0)
        for j in range(0, dense.shape[1], PANEL):
            bits = 0
            for lane in range(0, PANEL, LANES):
                bits |= nonzero_bits(load(dense, i, j + lane)) << lane
            while bits:
                k = np.uint64(j + lowest_bit(bits))
                bits &= bits - 1
                m, entry = by_column.sizes[k], dense[i, k]
                by_row.column[i, n], by_row.value[i, n] = k, entry
                by_column.column[k, m], by_column.value[k, m] = i, entry
                n, by_column.sizes[k] = n + np.uint64(1), m + 1
        by_row.sizes[i] = n


@kernel
def row_product(a: Sparse, i: int, b: Floats32, out: Floats32, row: int) -> None:
    """``out[row] = a[i] @ b``."""
    for j in range(0, b.shape[1], PANEL):
        sum0 = sum1 = sum2 = sum3 = splat(0)
        for n in range(a.sizes[i]):
            k, factor = a.column[np.uint64(i), n], splat(a.value[np.uint64(i), n])
            sum0 = fma(factor, load(b, k, j), sum0)
            sum1 = fma(factor, load(b, k, j + LANES), sum1)
            sum2 = fma(factor, load(b, k, j + 2 * LANES), sum2)
            sum3 = fma(factor, load(b, k, j + 3 * LANES), sum3)
        store(out, row, j, sum0)
        store(out, row, j + LANES, sum1)
        store(out, row, j + 2 * LANES, sum2)
        store(out, row, j + 3 * LANES, sum3)


@kernel
def dot(a: Floats32, i: int, b: Floats32, k: int) -> np.float32:
    """``a[i] @ b[k]``."""
    even = odd = splat(0)
    for j in range(0, a.shape[1], PANEL):
        for lane in (j, j + 2 * LANES):
            even = fma(load(a, i, lane), load(b, k, lane), even)
            odd = fma(load(a, i, lane + LANES), load(b, k, lane + LANES), odd)
    return total(even + odd)


@kernel
def add_row(target: Floats32, i: int, factor: float, source: Floats32, k: int) -> None:
    """``target[i] += factor * source[k]``."""
    for j in range(0, target.shape[1], LANES):
        store(target, i, j, fma(splat(factor), load(source, k, j), load(target, i, j)))


@kernel
def fill(target: Floats32, first: int, stop: int, value: float) -> None:
    """``target[first:stop] = value``."""
    for i in range(first, stop):
        for j in range(0, target.shape[1], LANES):
            store(target, i, j, splat(value))
