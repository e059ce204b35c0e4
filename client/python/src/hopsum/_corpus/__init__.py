"""Deduplicates a folder of shards into another. It needs the package's `arrow` extra."""

from hopsum._corpus.job import CorpusOptions, Deduplicated, deduplicate

__all__ = ["CorpusOptions", "Deduplicated", "deduplicate"]
