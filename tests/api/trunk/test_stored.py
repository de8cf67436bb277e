"""A layer that a release accelerated and saved opens, and still runs here."""

import pickle

import pytest

pytest.importorskip("torch")
pytest.importorskip("einops")
pytest.importorskip("boltz")

import torch

from tests.stored.boltz import inputs, stored_layer
from tests.support import ROOT
from tests.support.trunk_dropin import assert_runs_here, inference  # noqa: F401

STORED = ROOT / "tests" / "stored"


def test_a_pickled_layer():
    ours, theirs = (
        pickle.loads((STORED / "pairformer-format-2.pickle").read_bytes()),
        stored_layer(),
    )
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert_runs_here(ours, theirs, *inputs(9), count=7)


@pytest.mark.filterwarnings("ignore:`torch.jit.*is deprecated")
def test_a_saved_graph():
    from sipblas._dropin.torch import _operator  # noqa: F401

    graph = torch.jit.load(STORED / "pairformer-graph-format-2.pt")
    assert_runs_here(graph, stored_layer(), *inputs(7), count=7)
