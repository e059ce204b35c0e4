"""The numbers that the format's parquet.thrift gives to the fields and values that hopsum uses."""

from hopsum._corpus.parquet.thrift import I32


class File:
    SCHEMA, NUM_ROWS, ROW_GROUPS, KEY_VALUES, CREATED_BY, COLUMN_ORDERS, ENCRYPTION = range(2, 9)


class KeyValue:
    KEY, VALUE = 1, 2


class Element:
    TYPE, TYPE_LENGTH, REPETITION, NAME, NUM_CHILDREN, CONVERTED_TYPE, SCALE, PRECISION = range(1, 9)
    LOGICAL_TYPE = 10


class RowGroup:
    CHUNKS, NUM_ROWS, SORTING_COLUMNS = 1, 3, 4


class Chunk:
    FILE_PATH, COLUMN, OFFSET_INDEX = 1, 3, 4


class Column:
    TYPE, ENCODINGS, PATH, CODEC, NUM_VALUES, UNCOMPRESSED_SIZE, COMPRESSED_SIZE = range(1, 8)
    DATA_OFFSET, DICTIONARY_OFFSET, STATISTICS, ENCODING_STATS = 9, 11, 12, 13


class Page:
    UNCOMPRESSED_SIZE, COMPRESSED_SIZE, CRC, DATA, DATA_V2 = 2, 3, 4, 5, 8


class DataPage:
    NUM_VALUES, V2_DEFINITIONS_SIZE, V2_REPETITIONS_SIZE, V2_IS_COMPRESSED = 1, 5, 6, 7


class EncodingStats:
    PAGE_TYPE, ENCODING = 1, 2


class Physical:
    INT32, INT64, INT96, BYTE_ARRAY, FIXED = map(I32, (1, 2, 3, 6, 7))


class Repetition:
    REQUIRED, OPTIONAL, REPEATED = map(I32, range(3))


class Converted:
    MAP, MAP_KEY_VALUE, LIST, DECIMAL, UINT_32, UINT_64, INTERVAL = map(I32, (1, 2, 3, 5, 13, 14, 21))


class Logical:
    MAP, LIST, DECIMAL, INTEGER, FLOAT16 = 2, 3, 5, 10, 15


class Integer:
    IS_SIGNED = 2


# By the names that Arrow's writer has. It cannot write Hadoop's LZ4, number 5, and older readers of that lack the newer
# LZ4. All of them have Snappy.
CODECS = {0: "NONE", 1: "SNAPPY", 2: "GZIP", 4: "BROTLI", 5: "SNAPPY", 6: "ZSTD", 7: "LZ4"}
UNCOMPRESSED, LZO, HADOOP_LZ4 = map(I32, (0, 3, 5))
DICTIONARY_PAGE = 2
DICTIONARY_ENCODINGS = {2, 8}
OTHER_ENCODINGS = {
    5: "DELTA_BINARY_PACKED",
    6: "DELTA_LENGTH_BYTE_ARRAY",
    7: "DELTA_BYTE_ARRAY",
    9: "BYTE_STREAM_SPLIT",
}
