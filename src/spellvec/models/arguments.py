"""Validation and normalization of the arguments of public methods."""

import numbers
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from spellvec.core.arrays import Floats
from spellvec.errors import SpellvecError
from spellvec.tabular.frames import iter_texts, unwrap_column


def validate_string(value: object, noun: str) -> str:
    """Return `value` if it is a string. `noun` names it in the error message."""
    if not isinstance(value, str):
        raise SpellvecError(
            f"A {noun} must be a string; {value!r:.40} is a {type(value).__name__}."
        )
    return value


def to_string_list(values: Iterable[str], noun: str = "word") -> list[str]:
    """Convert an iterable, a data frame's column or a single string to a list of strings.

    `noun` names an element in error messages. With "text", `values` is read by `iter_texts`.
    """
    if noun == "text":
        return list(iter_texts(values, "texts"))
    values = unwrap_column(values)
    is_scalar = isinstance(values, str | bytes) or not isinstance(values, Iterable)
    # `str` converts NumPy's strings, which are a subclass.
    return [str(validate_string(value, noun)) for value in ([values] if is_scalar else values)]


def validate_optional_int(name: str, value: Any) -> int | None:
    """Return the argument `name` as None or a Python int, since NumPy's small integers overflow."""
    if value is None:
        return None
    if not (isinstance(value, numbers.Real) and float(value).is_integer()):
        raise SpellvecError(f"{name} is {value!r:.40}; it must be a whole number, or None.")
    return int(float(value))


def validate_positive_int(name: str, value: Any) -> int:
    """Return the argument `name` as an int of at least 1. Integral floats such as 1e5 are valid."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not float(value).is_integer() or value < 1:
        raise SpellvecError(f"{name} is {value!r:.40}; it must be a whole number of at least 1.")
    return min(int(value), sys.maxsize)


def validate_finite_floats(name: str, values: Any) -> Floats:
    """Return `values` as a finite float32 array. `name` is the subject of the error message."""
    try:
        with np.errstate(over="ignore"):
            floats = np.asarray(values, np.float32)
    except TypeError, ValueError:
        raise SpellvecError(f"{name} must be numeric; got {values!r:.40}.") from None
    if not np.isfinite(floats).all():
        raise SpellvecError(f"{name} contains NaN or infinity; expected finite values.")
    return floats
