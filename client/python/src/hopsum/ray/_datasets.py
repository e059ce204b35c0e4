"""Digests of a Ray Data column, and exact deduplication by them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ray.data import Dataset

from hopsum._client import Client
from hopsum._errors import InvalidArgumentError
from hopsum._function import FunctionOptions
from hopsum.ray._nodes import Nodes

_DIGEST, _BUCKET = "__hopsum_digest", "__hopsum_bucket"
# Ray hashes buckets into partitions, and with several to each the partitions come out about even.
_BUCKETS_PER_PARTITION = 8


def _with_digests(table: pa.Table, nodes: Nodes, options: FunctionOptions, column: str, into: str) -> pa.Table:
    if column not in table.column_names:
        raise InvalidArgumentError(f"there is no column {column!r}; there are {', '.join(table.column_names)}")
    if into in table.column_names:
        raise InvalidArgumentError(f"there is a column {into!r} already")
    digests = nodes.run(lambda connection: Client(connection).hash_column(table[column], **options))
    return table.append_column(into, digests)


def add_digests(dataset: Dataset, nodes: Nodes, options: FunctionOptions, column: str, into: str) -> Dataset:
    def hash_rows(table: Any) -> pa.Table:
        return _with_digests(table, nodes, options, column, into)

    return dataset.map_batches(hash_rows, batch_format="pyarrow", batch_size=None, udf_modifying_row_count=False)


def first_of_each(table: pa.Table, order_by: str | None) -> pa.Table:
    """One row for each digest, and every row that has none."""
    order: Any = np.arange(len(table)) if order_by is None else pc.sort_indices(table[order_by]).to_numpy()
    ranked = table.select([_DIGEST]).take(order).append_column("rank", pa.array(np.arange(len(table))))
    firsts = ranked.group_by(_DIGEST, use_threads=False).aggregate([("rank", "min")])
    keep = table[_DIGEST].is_null().to_numpy().copy()
    keep[order[firsts["rank_min"].to_numpy()]] = True
    return table.filter(pa.array(keep))


def _buckets(digests: Any, count: int) -> "pa.Array[Any]":
    digests = digests.combine_chunks()
    width = digests.type.byte_width
    rows = np.frombuffer(digests.buffers()[1] or b"", np.uint8, len(digests) * width, digests.offset * width)
    prefixes = rows.reshape(-1, width)[:, :4].copy().view("<u4").ravel()
    # Null rows match nothing, so they are dealt out evenly.
    nulls = digests.is_null().to_numpy(zero_copy_only=False)
    return pa.array(np.where(nulls, np.arange(len(digests)), prefixes) % count, pa.int64())


def deduplicate(
    dataset: Dataset, nodes: Nodes, options: FunctionOptions, column: str, order_by: str | None, partitions: int
) -> Dataset:
    def hash_rows(table: Any) -> pa.Table:
        if order_by is not None and order_by not in table.column_names:
            raise InvalidArgumentError(f"there is no column {order_by!r} to order by")
        # Thinned before the shuffle too, so that a very common value cannot swamp one partition.
        thinned = first_of_each(_with_digests(table, nodes, options, column, _DIGEST), order_by)
        return thinned.append_column(_BUCKET, _buckets(thinned[_DIGEST], partitions * _BUCKETS_PER_PARTITION))

    def drop_duplicates(bucket: Any) -> pa.Table:
        return first_of_each(bucket, order_by).drop_columns([_DIGEST, _BUCKET])

    # Grouping by the digest itself would cost a Python call for each distinct row.
    hashed = dataset.map_batches(hash_rows, batch_format="pyarrow", batch_size=None)
    return hashed.groupby(_BUCKET, num_partitions=partitions).map_groups(drop_duplicates, batch_format="pyarrow")
