"""Rows from a file, through DuckDB. Its SQL knows columns only by position, as c0, c1, ..."""

from __future__ import annotations

import csv
import glob
import re
import zlib
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import accumulate, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from gdlogit._cli.cells import Spelling
from gdlogit._cli.files import copy_text, last_line, marks_in, on_disk, signature
from gdlogit._cli.layout import LONGEST_LINE, NoRows, find_layout, records, require_closed_quotes
from gdlogit._cli.messages import say
from gdlogit._runtime.optional import load_optional
from gdlogit._types import Array

BATCH_CELLS = 200_000
NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")
NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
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
        return str(self._execute(sql, path=_literally(path)).fetchone()[0])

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
        arrays = list(self._scan(cells, "true", streaming=False).fetchnumpy().values())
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

    def _scan(self, cells: list[str], kept: str, streaming: bool) -> Any:
        # DuckDB drops what follows an open quote. In parallel it objects, if a line break follows.
        parallel = self.parallel and not streaming
        if last_line(self.body).count(b'"') % 2 if parallel else '"' in self.marks:
            require_closed_quotes(self.path, self.layout)
        self.keeps_empty, n, width = streaming, len(self.names), self._width(streaming)
        # An empty cell is '', since `nullstr` matches none; NULL marks a row that ended early.
        ragged = (
            f"c{n - 1} IS NULL OR {_filled(range(n, width))}" if n > 1 else _filled(range(1, width))
        )
        columns = ", ".join(f"'c{j}': 'VARCHAR'" for j in range(width))
        return self._execute(
            f"""{_select([*cells, ragged])} FROM read_csv(
                $path, columns={{{columns}}}, delim=$delimiter, quote='"', escape='"',
                auto_detect=false, header=false, skip={self.skip}, compression='none',
                null_padding=true, nullstr=$null, hive_partitioning=false,
                max_line_size={LONGEST_LINE}, buffer_size={4 * LONGEST_LINE},
                parallel={parallel}
            ) WHERE {kept}""",
            path=_literally(self.body),
            delimiter=self.layout.delimiter,
            null="\x01" if n > 1 else "",
        )


class Parquet(Source):
    STREAMING_MB = 2048  # a row group is unpacked whole
    SCAN = "read_parquet($path, hive_partitioning=false)"

    def __init__(self, db: Any, path: Path, args: Namespace) -> None:
        super().__init__(db, Spelling(args.decimal, args.na))
        self.path = _literally(path)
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
        select = _select([*self._cells(wanted), "false"])
        return self._execute(f"{select} FROM {self.table}", path=self.path)


def _select(cells: list[str]) -> str:
    return "SELECT " + ", ".join(f"{sql} AS v{k}" for k, sql in enumerate(cells))


def _filled(columns: range) -> str:
    joined = "concat(''" + "".join(f", c{j}" for j in columns) + ")"
    return f"CASE WHEN {joined} = '' THEN false ELSE trim({joined}, {SPACE}) <> '' END"


def _literally(path: Path) -> str:
    """DuckDB takes every path for a pattern, and a relative one perhaps for an address."""
    return glob.escape(str(path.absolute()))


def _source(db: Any, args: Namespace, file: str, scratch: Path) -> Source:
    path = on_disk(file, scratch)
    if signature(path) == b"PAR1":
        return Parquet(db, path, args)
    if signature(path) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise ValueError(f"{file} is a workbook or an archive; save its table as CSV")
    if args.encoding:
        copy_text(path, path := scratch / "decoded", args.encoding)
    return Text(db, path, scratch, args)


def _cause(error: Exception, source: Source | None) -> str:
    """DuckDB's message, without its settings and the rows it quotes, and with our line number."""
    text = re.split(r"Possible (?:fix|Solution)|\n\s*file ?=|\n\nLINE", str(error))[0].strip()
    lines = text.splitlines() or [""]
    if isinstance(source, Text) and (found := re.search(r"CSV Error on Line: (\d+)", lines[0])):
        return f"near line {int(found[1]) + source.layout.body - source.skip}: {lines[-1][:200]}"
    return lines[0][:200]


@contextmanager
def opened(args: Namespace, file: str, quiet: bool = False) -> Iterator[Source]:
    duckdb = load_optional("duckdb", "the command line")
    source: Source | None = None
    undecodable = (
        f"{file} is not {args.encoding or 'UTF-8'} text; name its encoding, such as "
        "--encoding cp1252 or --encoding utf-16"
    )
    with TemporaryDirectory(prefix="gdlogit-") as scratch:
        config: dict[str, Any] = {**NO_DOWNLOADS, "temp_directory": scratch}
        if (threads := getattr(args, "n_threads", None) or 0) > 0:
            config["threads"] = threads
        try:
            with closing(duckdb.connect(config=config)) as db:
                db.execute("SET enable_progress_bar = false")  # it would go to standard output
                # It would hoist the careful reading of odd cells out, and run it on every cell.
                db.execute("SET disabled_optimizers = 'common_subexpressions'")
                source = _source(db, args, file, Path(scratch))
                if source.note and not quiet:
                    say("note", source.note)
                yield source
        except (UnicodeError, duckdb.Error, csv.Error, EOFError, zlib.error) as error:
            if isinstance(error, UnicodeEncodeError):
                raise
            if isinstance(error, UnicodeError) or "Invalid unicode" in str(error):
                raise ValueError(undecodable) from None
            raise ValueError(f"cannot read {file}: {_cause(error, source)}") from None
