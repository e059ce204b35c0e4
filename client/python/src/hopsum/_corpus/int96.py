"""Spark's and Hive's timestamps have nanoseconds and any year, which no one unit of Arrow's can hold."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from hopsum._corpus.row_digests import children
from hopsum._errors import InvalidArgumentError


def has_only_int96_times(file: Any) -> bool:
    """Only then can a copy have them too, since the writer has one choice for all its columns."""
    return bool(_int96_columns(file)) and all(leaf.logical_type.type != "TIMESTAMP" for leaf in file.schema)


def open_losslessly(open_with: Callable[[str], Any]) -> Any:
    """`open_with` gives the Parquet file, read in a unit."""
    fine = open_with("ns")
    if not (columns := _int96_columns(fine)):
        return fine
    coarse = open_with("us")
    has_nanoseconds = has_far_years = False
    for batches in zip(
        *(file.iter_batches(columns=columns, use_threads=False) for file in (fine, coarse)), strict=True
    ):
        for nano, micro in zip(*(_times(batch.to_struct_array()) for batch in batches), strict=True):
            # Both wrap alike, so what differs is what microseconds leave out.
            has_nanoseconds |= bool((nano != micro * 1000).any())
            has_far_years |= bool((np.abs(micro) >= 2**63 // 1000).any())
    if has_nanoseconds and has_far_years:
        raise InvalidArgumentError("its INT96 times have both nanoseconds and years outside 1678 to 2261")
    return coarse if has_far_years else fine


def _int96_columns(file: Any) -> list[str]:
    return [leaf.path for leaf in file.schema if leaf.physical_type == "INT96"]


def _times(values: Any) -> Iterator[Any]:
    if pa.types.is_timestamp(values.type):
        yield values.view(pa.int64()).fill_null(0).to_numpy()
    elif pa.types.is_nested(values.type):
        for child in children(values):
            yield from _times(child)
