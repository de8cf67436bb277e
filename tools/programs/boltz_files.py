"""Writes what `boltz predict` needs to run offline.

    python boltz_files.py FOLDER LENGTH ROWS [small]

The weights are random. It needs Boltz, and not sipblas.
"""

import pickle
import sys
from pathlib import Path
from typing import Any

import pytorch_lightning
import torch
from boltz.data import const
from boltz.model.models.boltz2 import Boltz2
from pytorch_lightning.utilities import AttributeDict
from rdkit import Chem, rdBase
from rdkit.Chem import AllChem


def settings(small: bool = False) -> dict[str, Any]:
    """The published sizes, or else narrow layers and a shallow diffusion network."""
    token_s, token_z, atom_s, tokens, atoms = (
        (64, 16, 32, 2, 1) if small else (384, 128, 128, 24, 3)
    )
    trunk = dict(num_heads=16, dropout=0.0, v2=True)
    steering = "fk_steering", "physical_guidance_update", "contact_guidance_update"
    passes = dict(recycling_steps=3, sampling_steps=200, diffusion_samples=1)
    return dict(
        token_s=token_s,
        token_z=token_z,
        atom_s=atom_s,
        atom_z=16,
        atom_feature_dim=388,
        num_bins=64,
        alpha_pae=1.0,
        validate_structure=False,
        training_args=AttributeDict(passes, max_lr=0, weight_decay=0, diffusion_multiplicity=1),
        validation_args=AttributeDict(passes),
        diffusion_loss_args={},
        **dict.fromkeys(["fix_sym_check", "cyclic_pos_enc", "bond_type_feature"], True),
        **dict.fromkeys(["use_templates", "use_templates_v2"], True),
        template_args=dict(template_dim=64, template_blocks=2),
        embedder_args=dict(atom_encoder_depth=atoms, atom_encoder_heads=4),
        msa_args=dict(msa_s=64, msa_blocks=4, msa_dropout=0.0, z_dropout=0.0),
        pairformer_args=dict(trunk, num_blocks=64),
        score_model_args=dict(
            {f"atom_{side}_depth": atoms for side in ("encoder", "decoder")},
            token_transformer_depth=tokens,
            token_transformer_heads=16,
            atom_encoder_heads=4,
            atom_decoder_heads=4,
            conditioning_transition_layers=2,
        ),
        diffusion_process_args=dict(sigma_min=1e-4, alignment_reverse_diff=True),
        confidence_model_args=dict(
            dict.fromkeys(["add_s_to_z_prod", "add_s_input_to_s", "add_z_input_to_z"], True),
            pairformer_args=dict(trunk, num_blocks=2 if small else 8),
            confidence_args=dict(use_separate_heads=True),
        ),
        steering_args=dict.fromkeys(steering, False),
    )


def write_molecules(folder: Path) -> None:
    """RDKit's amino acids have the atoms' names that the dictionary of components has."""
    Chem.SetDefaultPickleProperties(Chem.PropertyPickleOptions.AllProps)
    folder.mkdir(parents=True, exist_ok=True)
    for name in const.canonical_tokens:
        molecule = Chem.MolFromSequence("A" if name == "UNK" else const.prot_token_to_letter[name])
        with rdBase.BlockLogs():  # It would miss the hydrogens.
            AllChem.EmbedMolecule(molecule, randomSeed=1)
        for atom in molecule.GetAtoms():
            atom.SetProp("name", atom.GetPDBResidueInfo().GetName().strip())
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(molecule))


def main(folder: Path, length: int, rows: int, small: bool) -> None:
    # These lie beside the script, and the benchmark imports it from elsewhere.
    from protein import write_alignment
    from weights import randomized

    write_molecules(folder / "cache" / "mols")
    for name in ("mols.tar", "boltz2_aff.ckpt"):
        (folder / "cache" / name).touch()
    torch.manual_seed(0)
    checkpoint = {
        "state_dict": randomized(Boltz2(**settings(small))).state_dict(),
        "hyper_parameters": settings(small),
        "pytorch-lightning_version": pytorch_lightning.__version__,
    }
    torch.save(checkpoint, folder / "cache" / "boltz2_conf.ckpt")
    sequence = write_alignment(folder / "protein.a3m", length, rows)
    chain = f"{{id: A, sequence: {sequence}, msa: protein.a3m}}"
    (folder / "protein.yaml").write_text(f"version: 1\nsequences:\n  - protein: {chain}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:] == ["small"])
