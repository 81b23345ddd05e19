"""Rows from a file, through DuckDB. Its SQL knows columns only by position, as c0, c1, ..."""

from __future__ import annotations

import glob
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gdlogit._cli.cells import Spelling
from gdlogit._cli.layout import NoRows
from gdlogit._types import Array

BATCH_CELLS = 200_000
SPACE = "' ' || chr(9) || chr(160)"
MISREAD = {"_": "_", "+": "+-"}  # by their mark: DuckDB would read 1_2 as 12, and +-1 as -1


class Source:
    """`wanted` maps a name to True for numbers (NaN if missing, inf if no number) or else text."""

    STREAMING_MB = 128
    names: list[str]
    hint = ""  # for a column that is not found
    note = ""  # for the user, on opening

    def __init__(self, db: Any, spelling: Spelling) -> None:
        self.db, self.spelling = db, spelling
        self.marks = set(MISREAD)  # those that the cells may hold

    def looks_numeric(self, name: str) -> bool:
        raise NotImplementedError

    def locate(self, row: int, name: str | None = None) -> tuple[str, str]:
        """Where a row is, as its user would say it, and its cell in this column."""
        raise NotImplementedError

    def _run(self, wanted: Mapping[str, bool], streaming: bool) -> Any:
        """Query these columns, and after them whether the row is ragged."""
        raise NotImplementedError

    def has_rows(self) -> bool:
        raise NotImplementedError

    def place(self, row: int) -> str:
        return self.locate(row)[0]

    def read(self, wanted: Mapping[str, bool]) -> dict[str, Array]:
        *columns, ragged = map(np.asarray, self._fetch(wanted))
        if not len(ragged):
            raise NoRows("the file has a header but no rows")
        self._require_whole(ragged, 0)
        return dict(zip(wanted, columns, strict=True))

    def batches(self, wanted: Mapping[str, bool]) -> Iterator[tuple[int, int, dict[str, Array]]]:
        """The first row's number, the count of rows and their columns, in bounded memory."""
        # Left alone, DuckDB keeps what it has read for as long as there is room.
        self.db.execute(f"SET memory_limit = '{self.STREAMING_MB + len(self.names) // 2}MB'")
        cursor, start = self._run(wanted, streaming=True), 0
        record = np.dtype([("", float if x else object) for x in wanted.values()] + [("", bool)])
        while rows := cursor.fetchmany(BATCH_CELLS // (len(wanted) + 1) + 1):
            table = np.fromiter(rows, record, len(rows))  # one pass, where transposing takes two
            *columns, ragged = (table[field].copy() for field in record.names or ())
            self._require_whole(ragged, start)
            yield start, len(rows), dict(zip(wanted, columns, strict=True))
            start += len(rows)

    def _fetch(self, wanted: Mapping[str, bool]) -> list[Array]:
        return list(self._run(wanted, streaming=False).fetchnumpy().values())

    def _require_whole(self, ragged: Array, start: int) -> None:
        if ragged.any():
            raise ValueError(
                f"{self.place(start + int(ragged.argmax()))} does not have the header's "
                f"{len(self.names)} cells. Remove it if it is a note, quote cells that hold the "
                "delimiter, or check --delimiter and --skip"
            )

    def _cells(self, wanted: Mapping[str, bool]) -> list[str]:
        return [self._cell(self.names.index(name), numeric) for name, numeric in wanted.items()]

    def _cell(self, j: int, numeric: bool) -> str:
        text = f"coalesce(c{j}::VARCHAR, '')"
        if not numeric:
            return text
        trimmed = f"trim({text}, {SPACE})"
        listed = f"list_contains(string_split($gaps, chr(10)), lower({trimmed}))"
        tidied = self._cast(f"replace({trimmed}, chr(8722), '-')")  # the typographic minus
        careful = (
            f"CASE WHEN {listed} THEN 'nan'::DOUBLE ELSE coalesce({tidied}, 'inf'::DOUBLE) END"
        )
        # Only a cell that is not a plain number pays for the care, unless --na lists a number.
        if self.spelling.numbers_missing:
            return careful
        return f"coalesce({self._cast(f'c{j}')}, {careful})"

    def _cast(self, sql: str, verb: str = "TRY_CAST") -> str:
        plain = sql if self.spelling.decimal == "." else f"translate({sql}, ',.', '.x')"
        cast = f"{verb}({plain} AS DOUBLE)"
        odd = [f"contains({sql}::VARCHAR, '{x}')" for m, x in MISREAD.items() if m in self.marks]
        return f"CASE WHEN {' OR '.join(odd)} THEN NULL ELSE {cast} END" if odd else cast

    def _execute(self, sql: str, **values: Any) -> Any:
        if "$gaps" in sql:
            values["gaps"] = "\n".join(sorted(self.spelling.gaps))
        return self.db.execute(sql, values)


def select(cells: list[str]) -> str:
    return "SELECT " + ", ".join(f"{sql} AS v{k}" for k, sql in enumerate(cells))


def literally(path: Path) -> str:
    """DuckDB takes every path for a pattern, and a relative one perhaps for an address."""
    return glob.escape(str(path.absolute()))
