"""`sipblas run` on the commands that people type, from their input files to their results."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tools.programs.commands import command, environment, variables, write_files

LENGTH = 24


def run(program: str, words: list[str], folder: Path | None = None) -> tuple[str, str]:
    done = subprocess.run(words, cwd=folder, env=variables(program), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def stacks_that_ran(program: str, folder: Path, options: str) -> set[str]:
    """Run it with sipblas and without. A stock model leaves no reason in the summary."""
    run(program, [*command(program, False), *options.split()], folder)
    _, errors = run(program, [*command(program, True), *options.split()], folder)
    summary = [line for line in errors.splitlines() if "sipblas" in line]
    assert all(" ran here for " in line for line in summary), summary
    return {line.split()[1] for line in summary}


@pytest.mark.parametrize(("program", "has_halves"), [("boltz", False), ("colabfold", True)])
def test_installing_changed_no_package(program: str, has_halves: bool) -> None:
    before = (environment(program) / "before.txt").read_text().splitlines()
    assert any(line.startswith("numpy==") for line in before)
    assert set(before) < set(run(program, ["pip", "freeze"])[0].splitlines())
    run(program, ["pip", "check"])
    code = "import sipblas; print(isinstance(sipblas.complex32, type))"
    assert run(program, ["python", "-I", "-c", code])[0] == f"{has_halves}\n"


def test_boltz_predict(tmp_path: Path) -> None:
    write_files("boltz", tmp_path, LENGTH, 16, "small")
    options = "--sampling_steps 10 --recycling_steps 1 --output_format pdb"
    stacks = {"PairformerModule", "MSAModule", "DiffusionModule"}
    assert stacks <= stacks_that_ran("boltz", tmp_path, options)

    def results(name: str) -> tuple[np.ndarray, float]:
        [structure], [scores] = (list((tmp_path / name).rglob(p)) for p in ("*.pdb", "conf*.json"))
        atoms = [line for line in structure.read_text().splitlines() if line.startswith("ATOM")]
        points = np.array([[line[i : i + 8] for i in (30, 38, 46)] for line in atoms], float)
        return points, json.loads(scores.read_text())["complex_plddt"]

    # The command works in bfloat16, whose step is 0.8%.
    (ours, our_score), (stock, score) = results("ours"), results("stock")
    assert len(stock) > 4 * LENGTH
    assert np.linalg.norm(ours - stock) < 0.03 * np.linalg.norm(stock - stock.mean(0))
    assert our_score == pytest.approx(score, abs=0.005)


def test_colabfold_batch(tmp_path: Path) -> None:
    write_files("colabfold", tmp_path, LENGTH, 16)
    options = "--num-recycle 0 --max-msa 8:8 --save-pair-representations"
    assert stacks_that_ran("colabfold", tmp_path, options) == {"EvoformerIteration"}
    ours, stock = (
        np.load(*(tmp_path / name).glob("*pair*.npy")).astype(float) for name in ("ours", "stock")
    )
    # Each of its 52 iterations rounds the pair representation to bfloat16 six times.
    assert stock.shape == (LENGTH, LENGTH, 128)
    assert np.linalg.norm(ours - stock) < 0.04 * np.linalg.norm(stock)
