"""Columns of text that are copied as indices into a dictionary, which must lose what the dropped rows put in it."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from hopsum._corpus.parquet import bare
from hopsum._corpus.parquet.footer import Footer
from hopsum._corpus.parquet.spec import (
    DICTIONARY_ENCODINGS,
    DICTIONARY_PAGE,
    OTHER_ENCODINGS,
    Column,
    Element,
    EncodingStats,
    Physical,
)
from hopsum._corpus.parquet.thrift import Struct
from hopsum._errors import InvalidArgumentError

_MAX_CATEGORIES_SIZE = 64 << 10
_NO_TEXTS: Any = pa.nulls(0, pa.binary())


def _is_all_indices(column: Struct) -> bool:
    pages = [each for each in column.get(Column.ENCODING_STATS, ()) if each[EncodingStats.PAGE_TYPE] != DICTIONARY_PAGE]
    return not DICTIONARY_ENCODINGS.isdisjoint(column[Column.ENCODINGS]) and all(
        each[EncodingStats.ENCODING] in DICTIONARY_ENCODINGS for each in pages
    )


def check_categories(footer: Footer) -> None:
    """fastparquet has dictionaries for categories alone, and reads wrong values from those that Arrow wrote."""
    for leaf, node in enumerate(footer.leaves):
        if footer.writer.startswith(b"fastparquet") and any(map(_is_all_indices, footer.columns(leaf))):
            name = node.name.decode(errors="replace")
            raise InvalidArgumentError(
                f"fastparquet wrote its categorical column {name!r}, and would misread a copy; rewrite it with pyarrow"
            )


def is_copied_as_indices(footer: Footer, leaf: int, is_categorical: bool, max_bytes: int) -> bool:
    """Arrow's writer gives up its own dictionary at 1 MiB, and would then spell out every repeat."""
    columns = footer.columns(leaf)
    if footer.leaves[leaf].element[Element.TYPE] != Physical.BYTE_ARRAY or any(
        encoding in OTHER_ENCODINGS for column in columns for encoding in column[Column.ENCODINGS]
    ):
        return False
    # Reading one of these as indices holds all of its values at once.
    spelled = [column for column in columns if not _is_all_indices(column)]
    is_rare = 2 * sum(each[Column.NUM_VALUES] for each in spelled) < sum(each[Column.NUM_VALUES] for each in columns)
    return is_categorical or (is_rare and all(column[Column.UNCOMPRESSED_SIZE] < max_bytes for column in spelled))


def _used(column: Any) -> Any:
    leaf = bare.leaf_of(column)
    return leaf.dictionary.take(leaf.indices.drop_null().unique())


def _union(first: Any, second: Any) -> Any:
    return pa.concat_arrays([first, second]).unique()


class Categories:
    """The one dictionary that all the row groups of a categorical column get, so that its order is the original's."""

    def __init__(self, is_ordered: bool, is_key: bool) -> None:
        self._is_ordered, self._is_key = is_ordered, is_key
        self._all = self._kept = self._dropped = self._latest = _NO_TEXTS
        self.are_too_many = False

    def add(self, column: Any, keep: Any) -> None:
        if not (dictionary := bare.leaf_of(column).dictionary).equals(self._latest):
            self._all, self._latest = _union(self._all, dictionary), dictionary
        self._kept = _union(self._kept, _used(column.filter(keep)))
        self._dropped = _union(self._dropped, _used(column.filter(~keep)))
        self.are_too_many = self._all.nbytes > _MAX_CATEGORIES_SIZE and not self._is_ordered

    def remaining(self) -> Any:
        """A category that no row had stays, except in a key, where it may be what was dropped from another shard."""
        gone = self._all if self._is_key else self._dropped
        return self._all.filter(pc.or_(pc.is_in(self._all, self._kept), pc.invert(pc.is_in(self._all, gone))))


class Indices:
    """Gathers one column of a row group. Each batch comes with a copy of the dictionary, and only one is held."""

    def __init__(self, categories: Any = None) -> None:
        self._categories = categories
        self._dictionary = _NO_TEXTS

    def strip(self, column: Any) -> Any:
        return bare.with_leaf(column, self._indices_of)

    def restore(self, column: Any) -> Any:
        """Takes all that `strip` gave since the last call, joined."""
        kept = self._categories
        if kept is None:
            kept = self._dictionary.take(bare.leaf_of(column).drop_null().unique().sort()).unique()
        places = pc.index_in(self._dictionary, kept)
        self._dictionary = _NO_TEXTS
        return bare.with_leaf(column, lambda indices: pa.DictionaryArray.from_arrays(places.take(indices), kept))

    def _indices_of(self, leaf: Any) -> Any:
        if leaf.dictionary[: len(self._dictionary)].equals(self._dictionary):
            self._dictionary = leaf.dictionary
            return leaf.indices
        indices = pc.add(leaf.indices, pa.scalar(len(self._dictionary), pa.int32()))
        self._dictionary = pa.concat_arrays([self._dictionary, leaf.dictionary])
        return indices
