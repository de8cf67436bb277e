"""The files in tests/stored open, and compute what they did when they were written."""

import pickle

import numpy as np
import pytest

from sipblas import opm
from tests.support import ROOT, random, relative_error
from tests.support.opm import TOLERANCE, assert_layer, layer, ragged_mask

STORED = ROOT / "tests" / "stored"
PARAMETERS = "left_w right_w outer_w left_b right_b outer_b norm_scale norm_offset"


@pytest.mark.parametrize(
    ("file", "module"),
    [
        ("weights-format-1.pickle", b"sipblas.opm"),
        ("weights-format-1-private-module.pickle", b"sipblas.opm._weights"),
    ],
)
def test_a_pickle_in_format_1_opens(rng, file, module):
    stored = (STORED / file).read_bytes()
    assert pickle.SHORT_BINUNICODE + bytes([len(module)]) + module in stored
    weights = pickle.loads(stored)
    assert type(weights) is opm.Weights
    assert (weights.c_m, weights.c_i, weights.c_z, weights.variant) == (3, 2, 1, "boltz")
    values = np.concatenate([getattr(weights, name).ravel() for name in PARAMETERS.split()])
    assert values.tolist() == list(range(27))
    act, mask = random(rng, (6, 5, 3), np.float32), ragged_mask(rng, 6, 5)
    assert_layer(opm.outer_product_mean(act, mask, weights), layer(act, mask, weights), mask)


@pytest.mark.parametrize("family", ["openfold", "fastfold", "boltz"])
@pytest.mark.parametrize(
    "file",
    ["accelerated-format-1.pickle", "accelerated-format-1.pt", "accelerated-format-2.pickle"],
)
def test_a_stored_accelerated_model_opens(rng, torch, file, family):
    from tests.stored.modules import stored_model

    if file.endswith(".pt"):
        model = torch.load(STORED / file, weights_only=False)
    else:
        model = pickle.loads((STORED / file).read_bytes())
    ours, plain = model[family], stored_model()[family]
    assert isinstance(ours, type(plain))
    assert type(ours).__name__ == f"Accelerated{type(plain).__name__}"
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())

    arrays = [random(rng, (4, 7, 6), np.float32), np.float32(rng.random((4, 7)) < 0.8)]
    arrays[1][0] = 1
    if family == "fastfold":
        arrays.append(random(rng, (7, 7, 5), np.float32))
    tensors = list(map(torch.from_numpy, arrays))
    with torch.no_grad():
        result, exact = ours(*tensors), plain.double()(*(each.double() for each in tensors))
    assert relative_error(result.numpy(), exact.numpy()) <= TOLERANCE["float32"]


@pytest.mark.filterwarnings("ignore:`torch.jit.*is deprecated")
def test_a_saved_graph_runs_here_and_has_gradients(torch):
    from sipblas._dropin.torch import _operator  # noqa: F401
    from tests.stored.modules import stored_model
    from tests.support.trunk_dropin import blocks_run

    torch.manual_seed(0)
    graph, plain = torch.jit.load(STORED / "means-graph-format-2.pt"), stored_model()
    m, mask, z = torch.randn(5, 9, 6, requires_grad=True), torch.rand(5, 9), torch.randn(9, 9, 5)
    with blocks_run() as calls:
        results = graph(m, mask, z)
    assert len(calls) == 3
    expected = plain.openfold(m), plain.fastfold(m, mask, z), plain.boltz(m, mask)
    torch.testing.assert_close(results, expected, rtol=1e-5, atol=1e-4)
    gradients = [torch.autograd.grad(sum(each).sum(), m) for each in (results, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-4)
