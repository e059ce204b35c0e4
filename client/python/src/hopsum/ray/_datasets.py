"""Digests of a Ray Data column, and exact deduplication by them."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ray.data import Dataset
from ray.data.aggregate import AsList

from hopsum._client import Client
from hopsum._errors import InvalidArgumentError
from hopsum._types import FunctionOptions
from hopsum.ray._nodes import Nodes

_DIGEST = "__hopsum_digest"
# Ray hashes buckets into partitions, and with several to each the partitions come out about even.
_BUCKETS_PER_PARTITION = 4


def _with_digests(table: pa.Table, nodes: Nodes, options: FunctionOptions, column: str, into: str) -> pa.Table:
    if column not in table.column_names:
        raise InvalidArgumentError(f"there is no column {column!r}; there are {', '.join(table.column_names)}")
    if into in table.column_names:
        raise InvalidArgumentError(f"there is a column {into!r} already")
    if nodes.may_hash_in_tasks() and find_spec("hopsum._native"):
        from hopsum._in_process import column_digests

        digests = column_digests(table[column], options, on_one_core=True)  # which is what a task has reserved
    else:
        with Client(nodes.fleet()) as client:
            digests = client.hash_column(table[column], **options)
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


def _buckets(digests: Any, count: int) -> Any:
    digests = digests.combine_chunks()
    width = digests.type.byte_width
    rows = np.frombuffer(digests.buffers()[1], np.uint8, len(digests) * width, digests.offset * width)
    prefixes = rows.reshape(-1, width)[:, :4].copy().view("<u4").ravel()
    # Null rows match nothing, so they are dealt out evenly.
    nulls = digests.is_null().to_numpy(zero_copy_only=False)
    return np.where(nulls, np.arange(len(digests)), prefixes) % count


def _parcels(table: pa.Table, bucket_count: int) -> pa.Table:
    """A row for each bucket, which holds that bucket's rows, serialized."""
    buckets = _buckets(table[_DIGEST], bucket_count)
    order = np.argsort(buckets, kind="stable")
    present, starts = np.unique(buckets[order], return_index=True)
    parcels = []
    for rows in np.split(order, starts[1:]):
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table.take(rows))
        parcels.append(sink.getvalue().to_pybytes())
    return pa.table({"bucket": pa.array(present, pa.int64()), "parcel": pa.array(parcels, pa.large_binary())})


def deduplicate(
    dataset: Dataset, nodes: Nodes, options: FunctionOptions, column: str, order_by: str | None, partitions: int
) -> Dataset:
    """Ray shuffles parcels of rows, by a few bits of their digests.

    Grouping the rows themselves by digest would cost a Python call for each distinct one. And Ray's `map_groups`
    fails on blocks that are empty, as after a filter, or that differ in schema, as JSON's do.
    """

    def hash_rows(table: Any) -> pa.Table:
        if order_by is not None and order_by not in table.column_names:
            raise InvalidArgumentError(f"there is no column {order_by!r} to order by")
        # Thinned before the shuffle too, so that a very common value cannot swamp one partition.
        thinned = first_of_each(_with_digests(table, nodes, options, column, _DIGEST), order_by)
        return _parcels(thinned.combine_chunks(), partitions * _BUCKETS_PER_PARTITION)

    def drop_duplicates(buckets: Any) -> pa.Table:
        tables = [
            pa.ipc.open_stream(parcel.as_buffer()).read_all()
            for bucket in buckets["parcels"]
            for parcel in bucket.values
        ]
        return first_of_each(pa.concat_tables(tables, promote_options="permissive"), order_by).drop_columns([_DIGEST])

    return (
        dataset.map_batches(hash_rows, batch_format="pyarrow", batch_size=None)
        .groupby("bucket", num_partitions=partitions)
        .aggregate(AsList("parcel", alias_name="parcels"))
        .map_batches(drop_duplicates, batch_format="pyarrow", batch_size=None)
    )
