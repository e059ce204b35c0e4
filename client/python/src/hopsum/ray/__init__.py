"""Hashing and deduplication on a Ray cluster. It needs the package's `ray` extra."""

from hopsum.ray._cluster import Cluster, connect, start
from hopsum.ray._shards import deduplicate_shards

__all__ = ["Cluster", "connect", "deduplicate_shards", "start"]
