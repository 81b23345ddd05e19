"""Rows from a Parquet file."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Mapping
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from gdlogit._cli.cells import Spelling
from gdlogit._cli.source import Source, literally, select

NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")


class Parquet(Source):
    STREAMING_MB = 2048  # a row group is unpacked whole
    SCAN = "read_parquet($path, hive_partitioning=false)"

    def __init__(self, db: Any, path: Path, args: Namespace) -> None:
        super().__init__(db, Spelling(args.decimal, args.na))
        self.path = literally(path)
        schema = self._execute(f"DESCRIBE SELECT * FROM {self.SCAN}", path=self.path).fetchall()
        self.names = [row[0] for row in schema]
        self.numeric = [bool(NUMERIC.fullmatch(row[1])) for row in schema]
        self.alias = f"t({', '.join(f'c{j}' for j in range(len(schema)))})"
        self.table, self.first, self.is_part = f"{self.SCAN} AS {self.alias}", 0, False

    def as_part(self, rows: range | None) -> None:
        """Read it as one of several files, and perhaps only these rows."""
        self.is_part = True
        if rows:
            scan = self.SCAN.replace(")", ", file_row_number=true)")
            within = f"file_row_number BETWEEN {rows[0]:d} AND {rows[-1]:d}"
            self.table, self.first = f"(FROM {scan} WHERE {within}) AS {self.alias}", rows[0]

    def spans(self, share: float) -> list[range]:
        """Runs of whole row groups, each with at least this share of the rows, but for the last."""
        sql = "SELECT row_group_num_rows FROM parquet_metadata($path) WHERE column_id = 0"
        groups = self._execute(f"{sql} ORDER BY row_group_id", path=self.path).fetchall()
        ends, cuts = list(accumulate(size for (size,) in groups)), [0]
        for end in ends:
            if end > cuts[-1] and (end - cuts[-1] >= share * ends[-1] or end == ends[-1]):
                cuts.append(end)
        return [range(*pair) for pair in pairwise(cuts)]

    def has_rows(self) -> bool:
        return bool(self._execute(f"SELECT 1 FROM {self.table} LIMIT 1", path=self.path).fetchall())

    def looks_numeric(self, name: str) -> bool:
        return self.numeric[self.names.index(name)]

    def locate(self, row: int, name: str | None = None) -> tuple[str, str]:
        j = self.names.index(name) if name else 0
        sql = f"SELECT c{j}::VARCHAR FROM {self.table} LIMIT 1 OFFSET {row:d}"
        return f"row {self.first + row + 1}", self._execute(sql, path=self.path).fetchone()[0] or ""

    def _cell(self, j: int, numeric: bool) -> str:
        if numeric and self.numeric[j] and not self.spelling.extra:
            return f"coalesce(c{j}::DOUBLE, 'nan'::DOUBLE)"
        if self.is_part and self.numeric[j] and not numeric:  # 1 here may be 1.0 in another file
            return rf"regexp_replace({super()._cell(j, False)}, '\.0+$', '')"
        return super()._cell(j, numeric)

    def _run(self, wanted: Mapping[str, bool], streaming: bool) -> Any:
        sql = select([*self._cells(wanted), "false"])
        return self._execute(f"{sql} FROM {self.table}", path=self.path)
