"""Marks for rows, in NumPy. They go through buffers, since Arrow's conversions import pandas, which takes long."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask: TypeAlias = NDArray[np.bool_]


def _from_arrow(marks: Any) -> Mask:
    return np.frombuffer(marks.cast(pa.int8()).buffers()[1], np.bool_, len(marks))


def validity(values: Any) -> Mask:
    return _from_arrow(pc.is_valid(values))


def has_value(values: Any) -> Mask:
    """Neither null nor NaN, which is how pandas writes a missing value."""
    if not pa.types.is_floating(values.type):
        return validity(values)
    return ~_from_arrow(pc.is_null(values.cast(pa.float64()), nan_is_null=True))


def only(values: Any, rows: Mask) -> Any:
    """Of an array or a batch."""
    buffers: Any = [None, pa.py_buffer(np.packbits(rows, bitorder="little").data)]
    return values if rows.all() else values.filter(pa.Array.from_buffers(pa.bool_(), len(rows), buffers))
