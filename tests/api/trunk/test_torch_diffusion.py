"""Boltz-2's sampler, with its own code."""

from functools import partial
from unittest import mock

import pytest

pytest.importorskip("torch")
pytest.importorskip("boltz.model.modules.diffusionv2")

import torch
from boltz.model.modules.diffusionv2 import AtomDiffusion
from boltz.model.modules.encodersv2 import get_indexing_matrix, single_to_keys
from boltz.model.modules.transformersv2 import (
    AtomTransformer,
    DiffusionTransformer,
    DiffusionTransformerLayer,
)

from sipblas import trunk
from sipblas._blocks._diffusion import DiffusionLayer
from tests.support.dropin import needs_a_new_compiler
from tests.support.trunk_dropin import (
    B,
    N,
    assert_runs_here,
    assert_same,
    blocks_run,
    both,
    events,
    inference,  # noqa: F401
    ragged,
)

# Atoms; the queries and keys of a window; the channels of tokens and atoms; heads; layers.
M, QUERIES, KEYS, C, C_ATOM, HEADS, DEPTH = 64, 8, 16, 12, 8, 2, 2


def to_keys(keys=KEYS):
    matrix = get_indexing_matrix(M // QUERIES, QUERIES, keys, "cpu")
    return partial(single_to_keys, indexing_matrix=matrix, W=QUERIES, H=keys)


def atom_bias(batch):
    return torch.randn(batch, M // QUERIES, QUERIES, KEYS, DEPTH * HEADS)


def samplers():
    sizes = dict(
        token_s=C, atom_s=C_ATOM, atoms_per_window_queries=QUERIES, atoms_per_window_keys=KEYS
    )
    for part in ("atom_encoder", "token_transformer", "atom_decoder"):
        sizes |= {f"{part}_depth": DEPTH, f"{part}_heads": HEADS}
    return both(AtomDiffusion(sizes, sigma_max=2))


def conditions(batch):
    mask = (torch.arange(M) < M - 3).float().expand(batch, M)
    tokens = torch.nn.functional.one_hot(torch.arange(M) * N // M) * mask[..., None]
    features = {"ref_pos": torch.randn(batch, M, 3), "atom_pad_mask": mask, "name": object()}
    features |= {"atom_to_token": tokens, "token_pad_mask": ragged(N)[:batch]}
    made = {name: torch.randn(batch, M, C_ATOM) for name in "qc"} | {"to_keys": to_keys()}
    made |= {f"atom_{side}_bias": atom_bias(batch) for side in ("enc", "dec")}
    made["token_trans_bias"] = torch.randn(batch, N, N, DEPTH * HEADS)
    singles = {name: torch.randn(batch, N, C) for name in ("s_inputs", "s_trunk")}
    return dict(singles, feats=features, diffusion_conditioning=made)


def sample(sampler, given, samples):
    torch.manual_seed(1)
    steering = dict.fromkeys(["fk_steering", "physical_guidance_update", "contact_guidance_update"])
    with torch.inference_mode():
        result = sampler.sample(
            given["feats"]["atom_pad_mask"], 5, samples, None, steering, **given
        )
    return result["sample_atom_coords"], torch.rand(3)


@pytest.mark.parametrize("samples", [1, 3])
def test_seeded_samples_stay_the_same_and_steps_share_their_work(samples):
    (ours, theirs), given = samplers(), conditions(1)
    spy = partial(mock.patch.object, DiffusionLayer, autospec=True)
    with (
        events() as log,
        spy("bias", side_effect=DiffusionLayer.bias) as bias,
        spy("conditioning", side_effect=DiffusionLayer.conditioning) as conditioning,
    ):
        assert_same(sample(ours, given, samples), sample(theirs, given, samples))
    assert log == ["DiffusionModule"] * 5
    # The second step shows what stays the same. Only the tokens' conditioning does not.
    assert (bias.call_count, conditioning.call_count) == (2 * 3 * DEPTH, (2 * 2 + 5) * DEPTH)


def test_a_step_for_several_proteins_and_noise_levels():
    ours, theirs = (each.score_model for each in samplers())
    given = dict(conditions(B), r_noisy=torch.randn(2 * B, M, 3), times=torch.rand(2 * B))
    with events() as log:
        assert_same(ours(**given, multiplicity=2), theirs(**given, multiplicity=2))
    assert log == ["DiffusionModule"]


def test_under_autocast_a_step_is_no_farther_from_float32_than_the_model():
    ours, theirs = (each.score_model for each in samplers())
    given = dict(conditions(B), r_noisy=torch.randn(B, M, 3), times=torch.rand(B))
    with torch.autocast("cpu", torch.bfloat16), events() as log:
        found, own = ours(**given), theirs(**given)
    assert (log, found.dtype) == (["DiffusionModule"], own.dtype)
    assert (found - theirs(**given)).norm() <= (own - theirs(**given)).norm()


def clipped(x, gather):
    return gather(x.clamp(max=1000))


def reversed_keys(x, gather):
    return gather(x)[:, :, list(range(KEYS))[::-1]]


def doubled(x, gather):
    return 2 * gather(x) if x.shape[-1] > 1 else gather(x)


@pytest.mark.parametrize("edit", [clipped, reversed_keys, doubled])
def test_other_keys_than_the_windows(edit):
    ours, theirs = both(AtomTransformer(QUERIES, KEYS, depth=DEPTH, heads=HEADS, dim=C_ATOM))
    q, c = torch.randn(2, B, M, C_ATOM)
    args = q, c, atom_bias(B), partial(edit, gather=to_keys()), torch.ones(B, M)
    with blocks_run() as calls, pytest.warns(UserWarning, match="keys|these shapes"):
        assert torch.equal(ours(*args), theirs(*args))
    assert not calls


def test_a_layer_by_itself():
    ours, theirs = both(DiffusionTransformerLayer(HEADS, C))
    (a, s), bias, mask = torch.randn(2, B, N, C), torch.randn(B, N, N, HEADS), ragged(N)
    assert trunk.explain(ours) == {"": "sipblas", "pair_bias_attn": "sipblas"}
    assert_runs_here(ours, theirs, a, s, bias, mask)
    assert_runs_here(ours, theirs, a, s[:1], bias[:1], mask, multiplicity=B)
    for each in (ours, theirs):
        each.adaln.a_norm.eps = 0.1
    with pytest.warns(UserWarning, match="native_layer_norm"):
        assert_runs_here(ours, theirs, a, s, bias, mask)


@needs_a_new_compiler
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace.* is deprecated")
@pytest.mark.parametrize(
    "record",
    [
        lambda module, args: torch.export.export(module, args).module(),
        lambda module, args: torch.compile(module, backend="eager", fullgraph=True),
        lambda module, args: torch.jit.trace(module, args, check_trace=False),
    ],
    ids=["export", "compile", "trace"],
)
def test_a_graph_of_a_stack_holds_the_blocks_within_its_layers(record):
    ours, theirs = both(DiffusionTransformer(DEPTH, HEADS, C))
    example, args = (
        (*torch.randn(2, B, N, C), torch.randn(B, N, N, DEPTH * HEADS), ragged(N)) for _ in range(2)
    )
    with pytest.warns(UserWarning, match="runs its own code") as caught:
        assert_same(record(ours, example)(*args), theirs(*args))
    assert any("no operator for a diffusion layer" in str(each.message) for each in caught)
