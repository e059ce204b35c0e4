"""Deduplicates a folder of shards into another. It needs the package's `arrow` extra."""

from hopsum._corpus.job import deduplicate
from hopsum._corpus.options import CorpusOptions
from hopsum._corpus.totals import Deduplicated, OverlapCounts

__all__ = ["CorpusOptions", "Deduplicated", "OverlapCounts", "deduplicate"]
