"""`sipblas run` on the commands that people type, from their input files to their results."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tools.programs.commands import command, environment, variables, write_files

LENGTH, SHARDED_LENGTH = 24, 65
BOLTZ_OPTIONS = "--sampling_steps 10 --recycling_steps 1 --output_format pdb"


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


def structure(folder: Path) -> tuple[np.ndarray, float]:
    """The coordinates that Boltz has written, and its confidence."""
    [file], [scores] = (list(folder.rglob(pattern)) for pattern in ("*.pdb", "conf*.json"))
    atoms = [line for line in file.read_text().splitlines() if line.startswith("ATOM")]
    points = np.array([[line[i : i + 8] for i in (30, 38, 46)] for line in atoms], float)
    return points, json.loads(scores.read_text())["complex_plddt"]


def test_boltz_predict(tmp_path: Path) -> None:
    write_files("boltz", tmp_path, LENGTH, 16, "small")
    stacks = {"PairformerModule", "MSAModule", "DiffusionModule"}
    assert stacks <= stacks_that_ran("boltz", tmp_path, BOLTZ_OPTIONS)
    # The command works in bfloat16, whose step is 0.8%.
    (ours, our_score), (stock, score) = structure(tmp_path / "ours"), structure(tmp_path / "stock")
    assert len(stock) > 4 * LENGTH
    assert np.linalg.norm(ours - stock) < 0.03 * np.linalg.norm(stock - stock.mean(0))
    assert our_score == pytest.approx(score, abs=0.005)


def test_boltz_predict_on_three_ranks(tmp_path: Path) -> None:
    write_files("boltz", tmp_path, SHARDED_LENGTH, 16, "small")
    *words, _ = command("boltz", False)
    run("boltz", ["sipblas", "run", *words, "one", *BOLTZ_OPTIONS.split()], tmp_path)
    launch = ["mpiexec", "-n", "3", "sipblas", "run", "--mpi"]
    _, errors = run("boltz", [*launch, *words, "three", *BOLTZ_OPTIONS.split()], tmp_path)
    for line in (
        "PairformerModule ran on 3 ranks",
        "MSAModule ran on 3",
        "DiffusionModule ran here",
    ):
        assert errors.count(line) == 1, errors
    (one, score), (three, our_score) = structure(tmp_path / "one"), structure(tmp_path / "three")
    assert len(one) > 4 * SHARDED_LENGTH
    np.testing.assert_allclose(three, one, rtol=0, atol=1e-3)
    assert our_score == pytest.approx(score, abs=1e-5)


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
