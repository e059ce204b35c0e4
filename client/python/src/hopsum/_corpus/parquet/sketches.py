"""Hands the texts and scores of rows to the library, which works out what near, overlap and keep_highest need."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopsum._corpus.parquet import row_digests
from hopsum._corpus.parquet.masks import Mask, has_value, validity
from hopsum._errors import InvalidArgumentError

_TEXT = pa.large_string()


def is_text(values: Any) -> bool:
    return bool(pa.types.is_string(row_digests.plain(values).type))


def texts_of(columns: Sequence[Any]) -> tuple[Mask, Any, Any]:
    """Each row's strings with a newline between them, as from `as_buffers`. With any other value, they are no text."""
    texts = pa.nulls(len(columns[0]), _TEXT)
    for place, values in enumerate(filter(is_text, columns)):
        more: Any = row_digests.plain(values).cast(_TEXT)
        both = pc.binary_join_element_wise(texts, more, pa.scalar("\n", _TEXT)) if place else None
        texts = pc.coalesce(both, texts, more) if place else more
    has_text, offsets, data = as_buffers(texts)
    for values in columns:
        if not is_text(values):
            has_text = has_text & ~has_value(values)
    return has_text, offsets, data


def as_buffers(texts: Any) -> tuple[Mask, Any, Any]:
    """Which rows are not null, their offsets, and the bytes that those point into."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return validity(texts), bounds, np.frombuffer(data or b"", np.uint8)


def scores_of(values: Any, column: str) -> tuple[Mask, Any, Any]:
    """Text as from `as_buffers`. Timestamps have no bytes, and their seconds and nanoseconds in place of offsets."""
    kind = (values := row_digests.plain(values)).type
    if row_digests.is_time(kind):
        return validity(values), row_digests.times_of(values).ravel(), None
    if pa.types.is_boolean(kind) or pa.types.is_float16(kind):
        return as_buffers(values.cast(pa.float32()).cast(_TEXT))
    kinds = ("string", "integer", "floating", "decimal", "date", "null")
    if not any(getattr(pa.types, f"is_{name}")(kind) for name in kinds):
        raise InvalidArgumentError(f"its column {column!r} holds neither numbers nor dates, so it cannot rank rows")
    return as_buffers(values.cast(_TEXT))
