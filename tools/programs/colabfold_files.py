"""Writes what `colabfold_batch` needs to run offline: python colabfold_files.py FOLDER LENGTH ROWS

The weights are random, and all five models share them. It needs ColabFold, and not sipblas.
"""

import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
from alphafold.data import parsers, pipeline
from alphafold.model import config, model
from protein import write_alignment


def shapes_of_weights(alignment: Path) -> Any:
    msa = parsers.parse_a3m(alignment.read_text())
    length = len(msa.sequences[0])
    raw = pipeline.make_sequence_features(msa.sequences[0], "", length)
    runner = model.RunModel(config.model_config("model_3_ptm"))
    features = runner.process_features(raw | pipeline.make_msa_features([msa]), 0)
    sizes = {"prev_msa_first_row": (256,), "prev_pair": (length, 128), "prev_pos": (37, 3)}
    before = {name: np.zeros((length, *size), np.float16) for name, size in sizes.items()}
    first = {name: array[:1] for name, array in features.items()}
    return jax.eval_shape(runner.init, jax.random.PRNGKey(0), first | {"prev": before})


def drawn(rng: np.random.Generator, path: str, name: str, shape: tuple[int, ...]) -> np.ndarray:
    if name == "scale":
        return np.ones(shape, np.float32)
    # The layers of a stack lie along the first axis.
    own = shape[1:] if "/evoformer_iteration/" in path or "/extra_msa_stack/" in path else shape
    inputs = own[0] * own[1] if name == "output_w" else own[0]
    is_matrix = name.endswith(("weights", "_w"))
    return rng.standard_normal(shape, np.float32) * (0.5 * inputs**-0.5 if is_matrix else 0.1)


def main(folder: Path, length: int, rows: int) -> None:
    (params := folder / "data" / "params").mkdir(parents=True, exist_ok=True)
    (params / "download_finished.txt").touch()
    write_alignment(folder / "protein.a3m", length, rows)
    rng = np.random.default_rng(0)
    weights: Any = {
        f"{path}//{name}": drawn(rng, path, name, spec.shape)
        for path, module in shapes_of_weights(folder / "protein.a3m").items()
        for name, spec in module.items()
    }
    np.savez(params / "params_model_1_ptm.npz", **weights)
    for number in range(2, 6):
        (params / f"params_model_{number}_ptm.npz").symlink_to("params_model_1_ptm.npz")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
