"""Hashing and deduplication on a Ray cluster. It needs the package's `ray` extra."""

from hopsum.ray._cluster import Cluster, connect, start

__all__ = ["Cluster", "connect", "start"]
