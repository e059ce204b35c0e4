"""pandas stores a RangeIndex as its bounds alone. Once rows are dropped, its labels need a column."""

import base64
import json
from dataclasses import dataclass
from itertools import count
from typing import Any

import pyarrow as pa

from hopsum._corpus.parquet.footer import ARROW_SCHEMA, Footer

_PANDAS = b"pandas"
_ADDED = "hopsum_range_column"


@dataclass(frozen=True)
class RangeIndex:
    labels: range
    name: Any
    column: str  # the name that its column would get

    def is_default(self) -> bool:
        """Such an index only numbers the rows, and pandas numbers those of the copy likewise."""
        return self.name is None and self.labels == range(len(self.labels))


def range_index_of(footer: Footer) -> RangeIndex | None:
    try:
        (index,) = json.loads(footer.metadata[_PANDAS])["index_columns"]
        labels, name = range(index["start"], index["stop"], index["step"]), index["name"]
    except (LookupError, TypeError, ValueError):
        return None
    if len(labels) != footer.rows:  # pandas then ignores it
        labels, name = range(footer.rows), None
    unnamed = next(each for each in map("__index_level_{}__".format, count()) if each not in footer.names)
    return RangeIndex(labels, name, name if isinstance(name, str) and name not in footer.names else unnamed)


def added_column(footer: Footer) -> str | None:
    """The one that an earlier run added. It is no part of a whole row, which must still equal its original."""
    try:
        return str(json.loads(footer.metadata[_PANDAS])[_ADDED])
    except (LookupError, TypeError, ValueError):
        return None


def metadata_with_column(footer: Footer, index: RangeIndex) -> dict[bytes, bytes]:
    """The entries that change when the index becomes the last column."""
    pandas = json.loads(footer.metadata[_PANDAS])
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    pandas["columns"].append({"name": index.name, "field_name": index.column, **types})
    changed = {_PANDAS: json.dumps(pandas | {"index_columns": [index.column], _ADDED: index.column}).encode()}
    if (schema := footer.arrow_schema()) is not None:
        schema = schema.append(pa.field(index.column, pa.int64())).with_metadata((schema.metadata or {}) | changed)
        changed[ARROW_SCHEMA] = base64.b64encode(schema.serialize())
    return changed
