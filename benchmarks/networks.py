"""Boltz-2 and Protenix at their published sizes, with random weights and a made-up protein."""

import contextlib
import io
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn.functional import one_hot

from benchmarks import flops
from benchmarks.flops import ATOMS_PER_RESIDUE
from tools.programs.weights import randomized

ALIGNMENT_ROWS, STEPS = 300, 200


class Network(NamedTuple):
    model: Any
    # It takes a model, and so many passes through the trunk and steps, and gives coordinates.
    predict: Callable[[Any, int, int], torch.Tensor]
    # These are the paths of the trunk's stacks, and last of the network that a step calls.
    parts: str
    # Its defaults are so many passes, and `STEPS`.
    passes: int
    # This counts the layers of its stacks with those defaults, and nothing between them.
    flops: float


def atoms(n: int, count: int) -> dict[str, torch.Tensor]:
    """What both models know of each atom. Those past the last residue's are padding."""
    return dict(
        ref_pos=2 * torch.randn(count, 3),
        ref_charge=torch.zeros(count),
        ref_element=one_hot(torch.randint(5, 8, (count,)), 128),
        ref_atom_name_chars=one_hot(torch.randint(64, (count, 4)), 64),
        ref_space_uid=(torch.arange(count) // ATOMS_PER_RESIDUE).clamp(max=n - 1),
    )


def chain(n: int, rows: int, letters: int) -> dict[str, torch.Tensor]:
    msa = torch.randint(2, 22, (rows, n))
    return dict(
        dict.fromkeys(["asym_id", "entity_id", "sym_id"], torch.zeros(n, dtype=torch.long)),
        **dict.fromkeys(["token_index", "residue_index"], torch.arange(n)),
        **dict.fromkeys(["has_deletion", "deletion_value"], torch.zeros(rows, n)),
        msa=msa,
        profile=one_hot(msa, letters).float().mean(0),
        deletion_mean=torch.zeros(n),
    )


def boltz_features(n: int, rows: int) -> dict[str, torch.Tensor]:
    count, zeros = -(-ATOMS_PER_RESIDUE * n // 32) * 32, torch.zeros
    found = atoms(n, count) | chain(n, rows, 33)
    is_real, first = (
        torch.arange(count) < ATOMS_PER_RESIDUE * n,
        ATOMS_PER_RESIDUE * torch.arange(n),
    )
    none = found["asym_id"]
    found |= dict(
        mol_type=none,
        cyclic_period=none,
        res_type=one_hot(found["msa"][0], 33),
        token_pad_mask=torch.ones(n),
        token_bonds=zeros(n, n, 1),
        type_bonds=zeros(n, n),
        contact_threshold=zeros(n, n),
        contact_conditioning=one_hot(zeros(n, n).long(), 5),
        msa_mask=torch.ones(rows, n, dtype=torch.long),
        msa_paired=zeros(rows, n),
        atom_pad_mask=is_real.float(),
        atom_to_token=one_hot(found["ref_space_uid"], n) * is_real[:, None],
        token_to_rep_atom=one_hot(first + 1, count),
        frames_idx=(first[:, None] + torch.arange(3))[None],
        template_restype=one_hot(none, 33)[None],
        template_frame_rot=zeros(1, n, 3, 3),
        visibility_ids=zeros(1, n),
    )
    found |= {f"template_{name}": zeros(1, n, 3) for name in ("frame_t", "cb", "ca")}
    found |= {f"template_{name}": zeros(1, n) for name in ("mask", "mask_cb", "mask_frame")}
    return {name: tensor[None] for name, tensor in found.items()}


def boltz(n: int, bfloat16: bool = False) -> Network:
    from boltz.model.models.boltz2 import Boltz2

    from tools.programs.boltz_files import settings

    torch.manual_seed(0)
    features = boltz_features(n, ALIGNMENT_ROWS)

    def predict(model: Any, passes: int, steps: int) -> torch.Tensor:
        torch.manual_seed(1)
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            result = model(features, recycling_steps=passes - 1, num_sampling_steps=steps)
        return result["sample_atom_coords"]

    parts = "template_module msa_module pairformer_module structure_module.score_model"
    one_pass = 64 * flops.pairformer_layer(n) + 4 * flops.msa_layer(n, ALIGNMENT_ROWS)
    step = 24 * flops.token_layer(n) + 6 * flops.atom_layer(n)
    work = 4 * one_pass + STEPS * step + 8 * flops.pairformer_layer(n)
    return Network(randomized(Boltz2(**settings())), predict, parts, 4, work)


def protenix_features(n: int, rows: int) -> dict[str, torch.Tensor]:
    count = ATOMS_PER_RESIDUE * n
    found, within = atoms(n, count) | chain(n, rows, 32), torch.arange(count) % ATOMS_PER_RESIDUE
    return found | dict(
        restype=one_hot(found["msa"][0], 32).float(),
        token_bonds=torch.zeros(n, n),
        has_frame=torch.ones(n, dtype=torch.long),
        ref_mask=torch.ones(count),
        atom_to_token_idx=found["ref_space_uid"],
        atom_to_tokatom_idx=within,
        distogram_rep_atom_mask=(within == 1).long(),
        is_ligand=torch.zeros(count, dtype=torch.long),
    )


def protenix(n: int) -> Network:
    os.environ["LAYERNORM_TYPE"] = "torch"
    from configs.configs_base import configs as base
    from configs.configs_data import data_configs
    from configs.configs_inference import inference_configs
    from protenix.config.config import parse_configs
    from protenix.model.protenix import Protenix

    kernels = "--triangle_multiplicative torch --triangle_attention torch"
    given = base | {"data": data_configs} | inference_configs
    configs = parse_configs(given, kernels, fill_required_with_null=True)
    configs.mc_dropout_apply_rate = 0
    torch.manual_seed(0)
    features = protenix_features(n, ALIGNMENT_ROWS)
    with contextlib.redirect_stdout(io.StringIO()):
        network = randomized(Protenix(configs))

    def predict(model: Any, passes: int, steps: int) -> torch.Tensor:
        from protenix.utils.seed import seed_everything

        seed_everything(1, deterministic=False)
        model.N_cycle, model.configs.sample_diffusion.N_step = passes, steps
        with torch.no_grad():
            return model(dict(features), None, None, mode="inference")[0]["coordinate"]

    passes, samples = configs.model.N_cycle, configs.sample_diffusion.N_sample
    # It draws the number of its alignment's rows at random, so they do not count.
    one_pass = 48 * flops.pairformer_layer(n) + 4 * flops.pair_layer(n)
    step = 24 * flops.token_layer(n, 11, flops.C_S, samples) + 6 * flops.atom_layer(n, 11, samples)
    work = passes * one_pass + STEPS * step + 4 * samples * flops.pairformer_layer(n)
    return Network(network, predict, "msa_module pairformer_stack diffusion_module", passes, work)
