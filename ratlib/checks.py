"""Argument checks. Each returns the clean value or raises a ValueError that names the place."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

SUM_TOLERANCE = 1e-5  # Accepts float32 rounding; rows are renormalised afterwards.
MAX_CELLS = 250_000_000  # The largest table built: 2 GB of float64.


def whole(name: str, value: Any, least: int = 1) -> int:
    """An integer of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def number(name: str, value: Any, least: float = 0.0, most: float = math.inf) -> float:
    """A finite number in [least, most]."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_real and math.isfinite(value) and least <= float(value) <= most):
        span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be a finite number {span}, not {value!r}")
    return float(value) + 0.0  # Adding zero turns -0.0 into 0.0.


def choice(name: str, value: Any, options: Sequence[str]) -> str:
    """One of ``options``."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}, not {value!r}")
    return value


def floats(name: str, values: Any) -> Floats:
    """A float64 copy of anything array-like, torch tensors included."""
    try:
        if hasattr(values, "detach"):
            values = values.detach().cpu().double().numpy()
        elif isinstance(values, list) and values and hasattr(values[0], "detach"):
            values = [floats(name, row) for row in values]
        if np.ma.is_masked(values):
            raise TypeError("it has masked entries")
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def place(index: Sequence[int], axes: Sequence[str]) -> str:
    """Words for an array index, such as ``state 3, action 1``. Steps count from 1."""
    return ", ".join(f"{axis} {i + (axis == 'step')}" for axis, i in zip(axes, index, strict=False))


def finite(name: str, values: Floats, axes: Sequence[str]) -> Floats:
    """An array with no NaN or infinity."""
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0])
        raise ValueError(f"{name}: {values[index]} at {place(index, axes)} is not finite")
    return values


def distributions(name: str, values: Floats, axes: Sequence[str], hint: str = "") -> Floats:
    """An array whose last axis holds probabilities, renormalised to sum to exactly 1."""
    finite(name, values, axes)
    if (values < 0).any():
        index = tuple(np.argwhere(values < 0)[0])
        raise ValueError(f"{name}: negative entry {values[index]:g} at {place(index, axes)}{hint}")
    totals = values.sum(axis=-1, keepdims=True)
    wrong = np.abs(totals - 1) > SUM_TOLERANCE
    if wrong.any():
        index = tuple(np.argwhere(wrong)[0])
        where = f" at {place(index[:-1], axes)}" if values.ndim > 1 else ""
        hint = (
            "; if they were rounded, divide by the sum" if abs(totals[index] - 1) < 0.02 else hint
        )
        raise ValueError(f"{name}: the entries{where} sum to {totals[index]:g}, not 1{hint}")
    return values / totals


def fits(what: str, *shape: int) -> None:
    """Refuse a table that is too large, before it is allocated."""
    if math.prod(shape) > MAX_CELLS:
        size = " x ".join(f"{n:,}" for n in shape)
        raise ValueError(f"{what} needs a table of {size}; the limit is {MAX_CELLS:,} entries")
