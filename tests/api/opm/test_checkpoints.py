import re

import numpy as np
import pytest

from sipblas.opm import Weights
from tests.support import bits
from tests.support.opm import random_weights

NAMES = [
    "left_w",
    "right_w",
    "outer_w",
    "left_b",
    "right_b",
    "outer_b",
    "norm_scale",
    "norm_offset",
]
MAIN = "alphafold/alphafold_iteration/evoformer/evoformer_iteration/outer_product_mean"
EXTRA = MAIN.replace("evoformer_iteration", "extra_msa_stack")
TORCH = {
    "openfold": ["layer_norm", "linear_1", "linear_2", "linear_out"],
    "fastfold": ["layernormM", "linear_a", "linear_b", "o_linear"],
    "boltz": ["norm", "proj_a", "proj_b", "proj_o"],
}


def haiku(w, path=MAIN):
    return {
        f"{path}/layer_norm_input": {"scale": w.norm_scale, "offset": w.norm_offset},
        f"{path}/left_projection": {"weights": w.left_w.T, "bias": w.left_b},
        f"{path}/right_projection": {"weights": w.right_w.T, "bias": w.right_b},
        path: {"output_w": w.outer_w.transpose(1, 2, 0), "output_b": w.outer_b},
    }


def flat(params):
    return {f"{path}//{name}": v for path, module in params.items() for name, v in module.items()}


def state_dict(w, family, prefix=""):
    pairs = [(w.norm_scale, w.norm_offset), (w.left_w, w.left_b), (w.right_w, w.right_b)]
    pairs.append((w.outer_w.reshape(w.c_z, -1), w.outer_b))
    return {
        f"{prefix}{child}.{kind}": value
        for child, pair in zip(TORCH[family], pairs, strict=True)
        for kind, value in zip(("weight", "bias"), pair, strict=True)
    }


def assert_same(found, expected, names=NAMES):
    assert [bits(getattr(found, n)) for n in names] == [bits(getattr(expected, n)) for n in names]


@pytest.fixture
def weights(rng):
    return random_weights(rng, 5, 2, 3)


def test_nested_haiku(weights):
    triangle = MAIN.replace("outer_product_mean", "triangle_multiplication_outgoing")
    others = ("left_projection", "right_projection", "gating_linear")
    params = haiku(weights) | {f"{triangle}/{name}": {"weights": np.ones(1)} for name in others}
    assert_same(Weights.from_alphafold(params), weights)
    with pytest.raises(ValueError, match=re.escape(f"prefixes found are ['{MAIN}']")):
        Weights.from_alphafold(params, "mean")


def test_stacked_npz(rng, weights, tmp_path):
    layers = [random_weights(rng, 5, 2, 3) for _ in range(3)]
    flats = [flat(haiku(layer)) for layer in layers]
    stacked = {key: np.stack([each[key] for each in flats]) for key in flats[0]}
    np.savez(tmp_path / "params.npz", **stacked, **flat(haiku(weights, EXTRA)))
    with np.load(tmp_path / "params.npz") as params:
        prefix = "evoformer_iteration/outer_product_mean"
        for block in (0, 2, -1):
            assert_same(Weights.from_alphafold(params, prefix, block=block), layers[block])
        assert_same(Weights.from_alphafold(params, EXTRA), weights)
        with pytest.raises(ValueError, match=f"prefix must pick one.*{MAIN}.*{EXTRA}"):
            Weights.from_alphafold(params)
        for block in (None, 3):
            with pytest.raises(ValueError, match="block must pick one of the 3 layers"):
                Weights.from_alphafold(params, prefix, block=block)
        with pytest.raises(ValueError, match="block must be None"):
            Weights.from_alphafold(params, EXTRA, block=0)


def test_alphafold_3_has_no_projection_biases(weights):
    params = {key: v for key, v in flat(haiku(weights)).items() if not key.endswith("//bias")}
    found = Weights.from_alphafold(params)
    assert found.left_b is None
    assert_same(found, weights, [n for n in NAMES if n not in ("left_b", "right_b")])


@pytest.mark.parametrize("family", TORCH)
@pytest.mark.parametrize("prefix", ["blocks.1.opm", "blocks.1.opm."])
def test_torch_names(rng, weights, family, prefix):
    state = state_dict(random_weights(rng, 5, 2, 3), family, "blocks.11.opm.")
    found = Weights.from_torch(state | state_dict(weights, family, "blocks.1.opm."), prefix)
    assert_same(found, weights)
    assert found.variant == ("boltz" if family == "boltz" else "alphafold")


def test_parameters_that_need_gradients(weights, torch):
    state = {
        k: torch.tensor(v, requires_grad=True) for k, v in state_dict(weights, "boltz").items()
    }
    assert_same(Weights.from_torch(state), weights)


@pytest.mark.parametrize("index", range(8))
@pytest.mark.parametrize("damage", ["missing", "misshapen"])
def test_errors_name_the_key_and_the_prefixes(weights, index, damage):
    for params, read, prefix in [
        (flat(haiku(weights)), Weights.from_alphafold, MAIN),
        (state_dict(weights, "openfold", "core.opm."), Weights.from_torch, "core.opm"),
    ]:
        key = list(params)[index]
        value = params.pop(key)
        if damage == "misshapen":
            params[key] = value[None, None]
        with pytest.raises(ValueError, match=f"{key.replace('//', '/')}.*found are.*{prefix}"):
            read(params, prefix)


def test_a_length_that_disagrees(weights):
    state = state_dict(weights, "boltz") | {"proj_o.weight": np.ones((3, 5))}
    with pytest.raises(ValueError, match=r"proj_o.weight.*with c_i = 2, got \(3, 5\)"):
        Weights.from_torch(state)


def test_a_whole_model_needs_a_prefix(weights):
    with pytest.raises(ValueError, match=r"found are \['layers.0.opm'\]"):
        Weights.from_torch(state_dict(weights, "boltz", "layers.0.opm."))
    with pytest.raises(TypeError, match="state_dict must be a mapping"):
        Weights.from_torch([])


def test_an_adapter_is_not_dropped_in_silence(weights):
    with pytest.raises(ValueError, match=r"proj_o\.lora_a"):
        Weights.from_torch(state_dict(weights, "boltz") | {"proj_o.lora_a": np.ones(3)})
    with pytest.raises(ValueError, match="adapter/weights"):
        Weights.from_alphafold(haiku(weights) | {f"{MAIN}/adapter": {"weights": np.ones(3)}})
