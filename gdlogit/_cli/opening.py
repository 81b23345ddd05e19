"""Open a file as the source that its first bytes call for, and word DuckDB's errors."""

from __future__ import annotations

import csv
import re
import zlib
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from gdlogit._cli.files import copy_text, on_disk, signature
from gdlogit._cli.messages import say
from gdlogit._cli.parquet import Parquet
from gdlogit._cli.source import Source
from gdlogit._cli.text import Text
from gdlogit._runtime.optional import load_optional

NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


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
