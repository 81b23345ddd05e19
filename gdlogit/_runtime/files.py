"""Writing a file whole, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def draft_of(name: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to, which takes this name only if all goes well.

    A device or a pipe cannot be replaced, so it is written directly.
    """
    path = Path(name)
    if path.exists() and not path.is_file():
        yield path
        return
    path = path.resolve()
    with TemporaryDirectory(prefix=".gdlogit-", dir=path.parent) as folder:
        yield (draft := Path(folder, path.name))
        if path.is_file():
            shutil.copymode(path, draft)
        draft.replace(path)


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        with draft_of(path) as draft, draft.open("wb") as file:
            file.write(content)
            file.flush()
            if draft.is_file():
                os.fsync(file.fileno())
    except OSError as error:  # name the caller's file, not the draft
        raise type(error)(error.errno, error.strerror or str(error), os.fspath(path)) from None
