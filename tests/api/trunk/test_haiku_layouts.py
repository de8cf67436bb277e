"""`from_alphafold` on AlphaFold 3's layouts, against its formulas, and on bad input."""

import numpy as np
import pytest
from scipy.special import expit

from sipblas import trunk
from tests.support import random
from tests.support.trunk import assert_close, layer_norm, weights_of

S, N, C, C_Z, H, D = 3, 7, 10, 6, 2, 4


class Model:
    """Makes up each parameter as a formula asks for it, under Haiku's names."""

    def __init__(self, rng):
        self.rng, self.params = rng, {}

    def new(self, module, name, *shape):
        array = random(self.rng, shape, np.float32) / 2
        self.params.setdefault(f"model/block/{module}", {})[name] = array
        return array.astype(float)

    def norm(self, module, x):
        return layer_norm(x, *(self.new(module, name, x.shape[-1]) for name in ("scale", "offset")))

    def linear(self, module, x, *outputs):
        return np.tensordot(x, self.new(module, "weights", x.shape[-1], *outputs), 1)

    def transposed(self, module, x, *outputs):
        return np.inner(x, self.new(module, "weights", *outputs, x.shape[-1]))


@pytest.fixture
def model(rng):
    return Model(rng)


def ragged(rng, *shape):
    mask = rng.random(shape) < 0.7
    mask[..., -1] = False
    return mask


def swiglu(model, x):
    a, b = np.split(model.linear("transition1", model.norm("input_layer_norm", x), 4 * C), 2, -1)
    return model.linear("transition2", a * expit(a) * b, C)


def test_transition(rng, model):
    x = random(rng, (S, N, C), np.float32)
    right = swiglu(model, x)
    assert_close(trunk.Transition.from_alphafold(model.params, "block")(x), right)


@pytest.mark.parametrize(
    ("direction", "equation"), [("outgoing", "ikc,jkc->ijc"), ("incoming", "kjc,kic->ijc")]
)
def test_multiplication(rng, model, direction, equation):
    z, mask = random(rng, (N, N, C), np.float32), ragged(rng, N, N)
    x = model.norm("left_norm_input", z)
    both = model.linear("projection", x, 2 * C) * expit(model.linear("gate", x, 2 * C))
    both = (both * mask[..., None]).reshape(N, N, C, 2)
    t = model.norm("center_norm", np.einsum(equation, both[..., 0], both[..., 1]))
    right = model.linear("output_projection", t, C) * expit(model.linear("gating_linear", x, C))
    block = trunk.TriangleMultiplication.from_alphafold(model.params, "block", direction=direction)
    assert_close(block(z, mask), right)


@pytest.mark.parametrize("node", ["starting", "ending"])
def test_triangle_attention(rng, model, node):
    z, mask = random(rng, (N, N, C), np.float32), ragged(rng, N, N)
    turned = (1, 0, 2) if node == "ending" else (0, 1, 2)
    x = model.norm("act_norm", z)
    bias = model.linear("pair_bias_projection", x, H).transpose(2, 0, 1)
    x = x.transpose(turned)
    q, k = (model.transposed(f"{name}_projection", x, H, D) for name in "qk")
    weights = weights_of(np.einsum("bqhd,bkhd->bhqk", q, k) / D**0.5 + bias, mask.T[:, None, None])
    mean = np.einsum("bhqk,bkhd->bqhd", weights, model.linear("v_projection", x, H, D))
    gated = mean.reshape(N, N, -1) * expit(model.transposed("gating_query", x, H * D))
    right = model.linear("output_projection", gated, C).transpose(turned)
    block = trunk.TriangleAttention.from_alphafold(model.params, "block", node=node)
    assert_close(block(z, mask), right)


def test_averaging(rng, model):
    m, z = random(rng, (S, N, C), np.float32), random(rng, (N, N, C_Z), np.float32)
    kept = ragged(rng, S, N).any(axis=0)
    x = model.norm("act_norm", m)
    logits = model.linear("pair_logits", model.norm("pair_norm", z), H).transpose(2, 0, 1)
    values = model.linear("v_projection", x, H, D)
    mean = np.einsum("hqk,skhd->sqhd", weights_of(logits, kept), values).reshape(S, N, -1)
    gated = mean * expit(model.linear("gating_query", x, H * D))
    right = model.linear("output_projection", gated, C)
    block = trunk.PairWeightedAveraging.from_alphafold(model.params, "block")
    assert_close(block(m, np.broadcast_to(kept, (N, N)), z), right)


def test_single_attention_among_the_other_blocks_of_its_layer(rng, model):
    s, z = random(rng, (N, C), np.float32), random(rng, (N, N, C_Z), np.float32)
    mask = ragged(rng, N)
    model.norm("pair_transition/input_layer_norm", z)
    x = model.norm("single_attention_layer_norm", s)
    bias = model.linear(
        "single_pair_logits_projection", model.norm("single_pair_logits_norm", z), H
    )
    q, k, v = (model.linear(f"single_attention_{name}_projection", x, H, D) for name in "qkv")
    q += model.new("single_attention_q_projection", "bias", H, D)
    weights = weights_of(np.einsum("qhd,khd->hqk", q, k) / D**0.5 + bias.transpose(2, 0, 1), mask)
    mean = np.einsum("hqk,khd->qhd", weights, v).reshape(N, -1)
    gated = mean * expit(model.linear("single_attention_gating_query", x, H * D))
    right = model.linear("single_attention_transition2", gated, C)
    assert_close(trunk.PairBiasAttention.from_alphafold(model.params, "block")(s, mask, z), right)
    with pytest.raises(ValueError, match="heads must be the 2 of 'model/block', got 4"):
        trunk.PairBiasAttention.from_alphafold(model.params, "block", heads=4)


def test_a_layer_of_a_stack_in_a_file(rng, model, tmp_path):
    x = random(rng, (N, C), np.float32)
    right = swiglu(model, x)
    stacked = {
        f"{module}//{name}": np.stack([-array, array, 2 * array])
        for module, arrays in model.params.items()
        for name, array in arrays.items()
    }
    np.savez(tmp_path / "params.npz", **stacked)
    with np.load(tmp_path / "params.npz") as params:
        assert_close(trunk.Transition.from_alphafold(params, "block", block=1)(x), right)
        for block in (None, 3):
            with pytest.raises(ValueError, match="block must pick one of the 3 layers"):
                trunk.Transition.from_alphafold(params, "block", block=block)


@pytest.mark.parametrize(
    ("module", "name", "shape", "message"),
    [
        # Half of AlphaFold 2's biases: neither model.
        ("block/transition1", "bias", (4 * C,), "has no 'model/block/transition2/bias'"),
        ("block/adapter", "weights", (C, C), r"a Transition lacks: \['adapter/weights'\]"),
        ("block/input_layer_norm", "scale", (C + 1,), r"scale' must have shape \(c\) with c = 10"),
        ("other/block/transition1", "weights", (C, C), "prefix must pick one module"),
    ],
)
def test_other_parameters(model, module, name, shape, message):
    swiglu(model, np.ones(C))
    model.params.setdefault(f"model/{module}", {})[name] = np.ones(shape)
    with pytest.raises(ValueError, match=message):
        trunk.Transition.from_alphafold(model.params, "block")


def test_bad_arguments(model):
    swiglu(model, np.ones(C))
    with pytest.raises(ValueError, match=r"the prefixes found are \['model/block'\]"):
        trunk.Transition.from_alphafold(model.params, "elsewhere")
    with pytest.raises(ValueError, match="block must be None"):
        trunk.Transition.from_alphafold(model.params, "block", block=0)
    with pytest.raises(TypeError, match="out_w must not be given"):
        trunk.Transition.from_alphafold(model.params, "block", out_w=np.ones((C, 2 * C)))
    with pytest.raises(TypeError, match='direction must be given, as "outgoing" or "incoming"'):
        trunk.TriangleMultiplication.from_alphafold(model.params, "block")
    with pytest.raises(TypeError, match="node must be given"):
        trunk.TriangleAttention.from_alphafold(model.params, "block")
