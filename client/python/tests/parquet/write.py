"""Writes the files beside it with the real tools, so that the tests need none of them.

It needs Java, and `pip install duckdb polars chdb pyspark pandas fastparquet`. Each file has three rows, whose `id` is
0, 1 and 2. The first two are equal in all else, and the third differs in every column.
"""

import shutil
import tempfile
from pathlib import Path

import chdb
import duckdb
import pandas as pd
import polars as pl
from pyspark.sql import SparkSession

HERE = Path(__file__).parent


def with_duckdb(name, columns):
    rows = "(select id, id // 2 as n from range(3) t(id))"
    duckdb.sql(f"copy (select id, {columns} from {rows}) to '{HERE / name}.parquet' (geoparquet_version 'both')")


def with_spark(name, columns, settings=(), **options):
    session = spark.newSession()
    for key, value in [("spark.sql.session.timeZone", "UTC"), *settings]:
        session.conf.set(key, value)
    rows = session.sql(f"select id, {columns} from (select id, id div 2 as n from range(3))")
    with tempfile.TemporaryDirectory() as folder:
        rows.coalesce(1).write.options(**options).parquet(f"{folder}/out")
        shutil.copy(next(Path(folder, "out").glob("*.parquet")), HERE / f"{name}.parquet")


with_duckdb(
    "duckdb",
    """interval (n) month as wait, [interval (n) day] as waits, {'a': n}::variant as variant, (n - 1)::decimal(25, 1) as
    wide, ('POINT(' || n || ' 2)')::geometry as place, ('0' || n || ':00:00+02')::timetz as time,
    ['a', 'b'][n + 1]::enum('a', 'b') as choice""",
)
with_duckdb("duckdb-null-array", "[case when n = 0 then [1, 2]::float[2] end, [3, 4]::float[2]] as vectors")

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
FAR = "if(n = 0, timestamp'0001-01-01 05:00:00', timestamp'9999-12-31 00:00:00.000001')"
with_spark("spark", f"{FAR} as at, cast({FAR} as timestamp_ntz) as local, parse_json('[' || n || ']') as variant")
with_spark(
    "spark-legacy",
    f"array({FAR}) as ats, array(array(n)) as lists, map(named_struct('a', n), array(1)) as map",
    [("spark.sql.parquet.writeLegacyFormat", "true")],
)
with_spark("hadoop-lz4", "repeat(n || ' is long. ', 30000) as text", compression="lz4")

pl.DataFrame(
    {
        "id": range(3),
        "wide": pl.Series([1, 1, -1], dtype=pl.Int128),
        "choice": pl.Series([*"aab"], dtype=pl.Categorical),
    }
).write_parquet(HERE / "polars.parquet")

COLUMNS = "unhex('ff') || toString(n) as text, toUInt256(n) as wide, map('k', n) as map"
QUERY = f"select id, {COLUMNS} from (select number as id, intDiv(id, 2) as n from numbers(3))"
(HERE / "clickhouse.parquet").write_bytes(chdb.query(QUERY, "Parquet").bytes())

pd.DataFrame({"id": range(3), "choice": pd.Categorical([*"aab"])}).to_parquet(
    HERE / "fastparquet.parquet", engine="fastparquet"
)
