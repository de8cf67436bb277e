import contextlib

import pytest

from sipblas._dropin import _events

collect_ignore_glob = ["*"]
with contextlib.suppress(ImportError):
    import torch

    collect_ignore_glob = [] if torch.__version__ >= "2.9" else ["*"]


@pytest.fixture
def ran(monkeypatch):
    """The names of the operators that have run in sipblas."""
    names = []
    monkeypatch.setattr(_events.listener, "ran", lambda name, *_: names.append(name.split()[-1]))
    return names
