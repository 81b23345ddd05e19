"""Where Dask runs the tasks."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import dask

from gdlogit._cli.messages import say
from gdlogit._runtime.optional import load_optional

CONNECT_SECONDS = 5


@contextmanager
def scheduled(args: Namespace) -> Iterator[None]:
    settings: dict[str, Any] = {"dataframe.convert-string": False}
    if args.scheduler is None:
        threads = {"num_workers": args.n_threads} if (args.n_threads or 0) > 0 else {}
        with dask.config.set(settings, scheduler="threads", **threads):
            yield
    else:
        with dask.config.set(settings), _connected(args.scheduler):
            yield


@contextmanager
def _connected(address: str) -> Iterator[None]:
    distributed = load_optional("distributed", "--scheduler")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            say("note", f"waiting for a worker to join the scheduler at {address}")
        try:
            yield
        except FileNotFoundError as error:
            raise ValueError(
                f"cannot open {error.filename}; every worker must see the files at the same paths"
            ) from None
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise ValueError(f"the cluster could not finish the fit: {error}") from None
