"""Rows from a file of delimited text."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gdlogit._cli.cells import Spelling
from gdlogit._cli.files import copy_text, last_line, marks_in
from gdlogit._cli.layout import LONGEST_LINE, find_layout, records, require_closed_quotes
from gdlogit._cli.source import MISREAD, SPACE, Source, literally, select
from gdlogit._runtime.optional import load_optional
from gdlogit._types import Array


class Text(Source):
    def __init__(self, db: Any, path: Path, scratch: Path, args: Namespace) -> None:
        super().__init__(db, Spelling(args.decimal, args.na))
        self.path, self.scratch = path, scratch
        self.layout = layout = find_layout(path, args.delimiter, args.skip, self._sniff)
        self.names, self.keeps_empty, self.parallel = layout.names, False, True
        self.hint = f" (line {layout.first + 1}); if not, give --skip or --delimiter"
        if layout.first and args.skip is None:
            self.note = f"the header is on line {layout.first + 1}; the lines above are ignored"
        self.body, self.skip = path, 1
        self.marks = marks_in(path)
        # DuckDB counts lines its own way among quotes, and refuses a mix of line ends.
        if layout.body > 1 or "\r" in self.marks:
            self.body, self.skip = scratch / "body", 0
            copy_text(path, self.body, "utf-8", layout.body)

    def _sniff(self, sample: str) -> str:
        (path := self.scratch / "sample").write_text(sample, "utf-8", newline="")
        sql = "SELECT Delimiter FROM sniff_csv($path, all_varchar=true, ignore_errors=true)"
        return str(self._execute(sql, path=literally(path)).fetchone()[0])

    def looks_numeric(self, name: str) -> bool:
        j, spelling = self.names.index(name), self.spelling
        cells = {row[j] for row in self.layout.sample if j < len(row)}
        cells = {cell for cell in cells if cell.lower() not in spelling.gaps}
        return bool(cells) and all(spelling.number(cell) is not None for cell in cells)

    def locate(self, row: int, name: str | None = None) -> tuple[str, str]:
        with self.path.open(encoding="utf-8", errors="replace", newline="") as file:
            body = records(islice(file, self.layout.body, None), self.layout.delimiter)
            rows = (record for record in body if any(record[2]) or self._keeps(record[2]))
            for above, _, cells in islice(rows, row, None):
                cell = dict(zip(self.names, cells, strict=False)).get(name or "", "")
                return f"line {self.layout.body + above + 1}", cell
        return f"row {row + 1}", ""

    def has_rows(self) -> bool:
        return bool(self.layout.sample) or self.place(0).startswith("line")

    def _keeps(self, empty: list[str]) -> bool:
        return self.keeps_empty and (len(self.names) == 1 or len(empty) >= len(self.names))

    def _fetch(self, wanted: Mapping[str, bool]) -> list[Array]:
        failure = load_optional("duckdb", "the command line").Error
        with suppress(failure):  # the full reading mends the cell, or names it
            if arrays := self._fetch_clean(wanted):
                return arrays
        try:
            return super()._fetch(wanted)
        except failure as error:
            if "parallel scanner" not in str(error):  # which cannot take line breaks in cells
                raise
        self.parallel = False
        return super()._fetch(wanted)

    def _fetch_clean(self, wanted: Mapping[str, bool]) -> list[Array] | None:
        """The usual query without its care for odd cells and empty rows, if none needs it.

        Wherever that care would act, the cast fails or gives NULL, so the two cannot differ.
        DuckDB is much faster when a cast is all that it does with a column.
        """
        numeric = [self.names.index(name) for name in wanted if wanted[name]]
        head = {cell for row in self.layout.sample for j in numeric for cell in row[j : j + 1]}
        if not head or self.spelling.numbers_missing or None in map(self.spelling.number, head):
            return None
        cells = [
            self._cast(f"c{j}", "CAST") if j in numeric else self._cell(j, False)
            for j in map(self.names.index, wanted)
        ]
        plain = self.spelling.decimal == "." and self.marks.isdisjoint(MISREAD)
        doubles = set(numeric if plain else ())  # which the scanner casts as it reads
        arrays = list(self._scan(cells, "true", False, doubles).fetchnumpy().values())
        return None if any(map(np.ma.is_masked, arrays)) else arrays

    def _run(self, wanted: Mapping[str, bool], streaming: bool) -> Any:
        filled, n = _filled(range(self._width(streaming))), len(self.names)
        kept = f"CASE WHEN c0 >= '0' AND c0 < '{{' THEN true ELSE {filled} END"
        # A prediction is owed for a row of empty cells, to keep the output in step with the input.
        if streaming:
            kept = f"c{n - 1} IS NOT NULL OR {kept}" if n > 1 else "true"
        return self._scan(self._cells(wanted), kept, streaming)

    def _width(self, streaming: bool) -> int:
        """A spare column catches overflow; but beside one, blank lines would not count as cells."""
        n = len(self.names)
        return max([n, *map(len, self.layout.sample)]) + (n > 1 or not streaming)

    def _scan(
        self, cells: list[str], kept: str, streaming: bool, doubles: Collection[int] = ()
    ) -> Any:
        # DuckDB drops what follows an open quote. In parallel it objects, if a line break follows.
        parallel = self.parallel and not streaming
        if last_line(self.body).count(b'"') % 2 if parallel else '"' in self.marks:
            require_closed_quotes(self.path, self.layout)
        self.keeps_empty, n, width = streaming, len(self.names), self._width(streaming)
        # An empty cell is '', since `nullstr` matches none; NULL marks a row that ended early.
        ragged = (
            f"c{n - 1} IS NULL OR {_filled(range(n, width))}" if n > 1 else _filled(range(1, width))
        )
        columns = ", ".join(
            f"c{j}: '{'DOUBLE' if j in doubles else 'VARCHAR'}'" for j in range(width)
        )
        return self._execute(
            f"""{select([*cells, ragged])} FROM read_csv(
                $path, columns={{{columns}}}, delim=$delimiter, quote='"', escape='"',
                auto_detect=false, header=false, skip={self.skip}, compression='none',
                null_padding=true, nullstr=$null, hive_partitioning=false,
                max_line_size={LONGEST_LINE}, buffer_size={4 * LONGEST_LINE},
                parallel={parallel}
            ) WHERE {kept}""",
            path=literally(self.body),
            delimiter=self.layout.delimiter,
            null="\x01" if n > 1 else "",
        )


def _filled(columns: range) -> str:
    joined = "concat(''" + "".join(f", c{j}" for j in columns) + ")"
    return f"CASE WHEN {joined} = '' THEN false ELSE trim({joined}, {SPACE}) <> '' END"
