"""Rewrites the pages of a row group that Arrow refuses, though the tool that wrote them reads them.

- Hadoop's LZ4 codec cuts a long write into several blocks under one heading, where Arrow expects one.
- DuckDB gives a null array of fixed size, such as a missing FLOAT[768], an entry for each element.
"""

import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from hopsum._corpus.parquet import thrift
from hopsum._corpus.parquet.footer import Node
from hopsum._corpus.parquet.spec import (
    CODECS,
    HADOOP_LZ4,
    UNCOMPRESSED,
    Chunk,
    Column,
    DataPage,
    Element,
    Page,
    Repetition,
    RowGroup,
)
from hopsum._corpus.parquet.thrift import I32, I64, List, Struct

# The start of an LZ4 frame whose blocks are independent and have up to 4 MiB.
_LZ4_FRAME = bytes.fromhex("04224d18607073")


def may_help(writer: bytes, group: Struct) -> bool:
    codecs = {chunk[Chunk.COLUMN][Column.CODEC] for chunk in group[RowGroup.CHUNKS]}
    return writer.startswith(b"DuckDB") or HADOOP_LZ4 in codecs


def _from_hadoop_lz4(stored: bytes, size: int) -> bytes:
    blocks, plain = thrift.Reader(stored), bytearray()
    while len(plain) < size:
        end = len(plain) + int.from_bytes(blocks.take(4), "big")
        while len(plain) < end:
            block = blocks.take(int.from_bytes(blocks.take(4), "big"))
            # Only within a frame does Arrow expand a block whose size it is not told.
            frame = _LZ4_FRAME + len(block).to_bytes(4, "little") + block + bytes(4)
            plain += pa.CompressedInputStream(pa.BufferReader(frame), "lz4").read()
    if len(plain) != size:
        raise ValueError("a page has the wrong size")
    return bytes(plain)


def _expanded(header: Struct, stored: bytes, codec: int) -> bytes:
    if Page.CRC in header and header.pop(Page.CRC) % 2**32 != zlib.crc32(stored):
        raise ValueError("a page's checksum is wrong")
    # The second version of a data page leaves its levels uncompressed, and may leave its values so.
    newer = header.get(Page.DATA_V2, {})
    start = newer.get(DataPage.V2_DEFINITIONS_SIZE, 0) + newer.get(DataPage.V2_REPETITIONS_SIZE, 0)
    size = header[Page.UNCOMPRESSED_SIZE] - start
    if codec == UNCOMPRESSED or not newer.get(DataPage.V2_IS_COMPRESSED, True):
        return stored
    if codec == HADOOP_LZ4:
        return stored[:start] + _from_hadoop_lz4(stored[start:], size)
    name: Any = CODECS[codec].replace("LZ4", "LZ4_RAW")
    return stored[:start] + pa.decompress(stored[start:], size, name, asbytes=True)


def _read_levels(page: thrift.Reader, count: int, highest: int) -> Any:
    """They are in runs, each of one repeated level or of packed bits."""
    runs = thrift.Reader(page.take(int.from_bytes(page.take(4), "little")))
    levels, width = bytearray(), highest.bit_length()
    while len(levels) < count:
        length, is_packed = divmod(runs.unsigned(), 2)
        if is_packed:
            bits = np.unpackbits(np.frombuffer(runs.take(length * width), np.uint8), bitorder="little")
            levels += np.packbits(bits.reshape(-1, width), axis=1, bitorder="little").tobytes()
        else:
            levels += runs.take(1) * min(length, count)
    return np.frombuffer(levels, np.uint8, count)


def _packed(levels: Any, highest: int) -> bytes:
    padded = np.pad(levels, (0, -len(levels) % 8))
    bits = np.unpackbits(padded[:, None], axis=1, count=highest.bit_length(), bitorder="little")
    run = thrift.unsigned(len(padded) // 8 * 2 + 1) + np.packbits(bits, bitorder="little").tobytes()
    return len(run).to_bytes(4, "little") + run


def _without_elements_of_nulls(header: Struct, plain: bytes, repetitions: Sequence[int]) -> bytes:
    """Also corrects the count in `header`."""
    may_be_absent = [each for each in repetitions if each != Repetition.REQUIRED]
    # For each repetition level, the least definition level at which there is a list to repeat in.
    least = np.array([0, *(level for level, each in enumerate(may_be_absent, 1) if each == Repetition.REPEATED)])
    page, count = thrift.Reader(plain), header[DataPage.NUM_VALUES]
    repeated, defined = _read_levels(page, count, len(least) - 1), _read_levels(page, count, len(may_be_absent))
    is_real = defined >= least[repeated]
    header[DataPage.NUM_VALUES] = I32(is_real.sum())
    return _packed(repeated[is_real], len(least) - 1) + _packed(defined[is_real], len(may_be_absent)) + page.rest()


def _mend_column(source: BinaryIO, path: Sequence[Node], column: Struct, into: BinaryIO) -> Struct:
    repetitions = [node.element[Element.REPETITION] for node in path]
    source.seek(min(column.get(Column.DICTIONARY_OFFSET) or column[Column.DATA_OFFSET], column[Column.DATA_OFFSET]))
    pages, start, values = thrift.Reader(source.read(column[Column.COMPRESSED_SIZE])), into.tell(), 0
    while not pages.is_at_end():
        header = pages.struct()
        plain = _expanded(header, pages.take(header[Page.COMPRESSED_SIZE]), column[Column.CODEC])
        if Page.DATA in header and Repetition.REPEATED in repetitions:
            plain = _without_elements_of_nulls(header[Page.DATA], plain, repetitions)
        values += (header.get(Page.DATA) or header.get(Page.DATA_V2, {})).get(DataPage.NUM_VALUES, 0)
        into.write(
            thrift.encode(header | dict.fromkeys((Page.UNCOMPRESSED_SIZE, Page.COMPRESSED_SIZE), I32(len(plain))))
        )
        into.write(plain)
    return column | {
        Column.CODEC: UNCOMPRESSED,
        Column.NUM_VALUES: I64(values),
        Column.COMPRESSED_SIZE: I64(into.tell() - start),
        Column.DATA_OFFSET: I64(start),
        Column.DICTIONARY_OFFSET: I64(start),
    }


def mend(source: BinaryIO, root: Node, group: Struct, into: BinaryIO) -> Struct:
    """Copies the pages uncompressed, and gives the row group that describes the copy."""
    with thrift.damage_to("a page"):
        chunks = List(
            chunk | {Chunk.COLUMN: _mend_column(source, path[1:], chunk[Chunk.COLUMN], into)}
            for path, chunk in zip(root.paths(), group[RowGroup.CHUNKS], strict=True)
        )
    return group | {RowGroup.CHUNKS: chunks}
