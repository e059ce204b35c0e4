"""pandas stores a RangeIndex as its bounds alone. Once rows are dropped, its labels need a column."""

import base64
import json
import re
from dataclasses import dataclass
from itertools import count
from typing import Any

import pyarrow as pa

from hopsum._corpus.parquet.footer import ARROW_SCHEMA, Footer

_PANDAS = b"pandas"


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


def row_number_column(footer: Footer) -> str | None:
    """The column of an unnamed index of integers. It only numbers the rows, so it is no part of a whole row."""
    try:
        pandas = json.loads(footer.metadata[_PANDAS])
        (index,) = pandas["index_columns"]
        (column,) = (each for each in pandas["columns"] if each["field_name"] == index)
        is_integer = all(re.fullmatch(r"u?int\d+", column[key], re.IGNORECASE) for key in ("pandas_type", "numpy_type"))
        return str(index) if column["name"] is None and is_integer and len(footer.names) > 1 else None
    except (LookupError, TypeError, ValueError):
        return None


def metadata_with_column(footer: Footer, index: RangeIndex) -> dict[bytes, bytes]:
    """The entries that change when the index becomes the last column."""
    pandas = json.loads(footer.metadata[_PANDAS])
    types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    pandas["columns"].append({"name": index.name, "field_name": index.column, **types})
    changed = {_PANDAS: json.dumps(pandas | {"index_columns": [index.column]}).encode()}
    if (schema := footer.arrow_schema()) is not None:
        schema = schema.append(pa.field(index.column, pa.int64())).with_metadata((schema.metadata or {}) | changed)
        changed[ARROW_SCHEMA] = base64.b64encode(schema.serialize())
    return changed
