import os
from importlib import import_module

import pytest

from gdlogit._runtime.dispatch import MODULES, usable_builds


def pytest_configure(config):
    # For the parallel workers: idle BLAS threads spin on the cores that the others need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # scikit-learn is the reference for many tests, and 1.10 deprecates names that they pass to it.
    for name in "'Cs?'", "Cs?_", "The parameter 'use_legacy_attributes'":
        config.addinivalue_line("filterwarnings", f"ignore:{name} was deprecated:FutureWarning")


@pytest.fixture(scope="session", params=usable_builds())
def core(request):
    """Each build of the kernels that this processor can run."""
    return import_module(MODULES[request.param])
