"""The real programs, each in the environment that `make programs` gives it."""

import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
# A local alignment and local weights keep each of them off the network.
COMMANDS = {
    "boltz": "boltz predict protein.yaml --cache cache --accelerator cpu --seed 1 --out_dir",
    "colabfold": "colabfold_batch protein.a3m --data data --num-models 1",
}


def environment(program: str) -> Path:
    return HERE.parents[1] / "build" / f"{program}-venv"


def variables(program: str) -> dict[str, str]:
    """The sipblas that is installed there must run, and Python must keep its bytecode as usual."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    return kept | {"PATH": f"{environment(program) / 'bin'}:{kept['PATH']}"}


def write_files(program: str, folder: Path, length: int, rows: int, *more: str) -> None:
    script = ["python", str(HERE / f"{program}_files.py"), str(folder), str(length), str(rows)]
    subprocess.run([*script, *more], env=variables(program), check=True)


def command(program: str, accelerated: bool) -> list[str]:
    """It runs in the folder of the files, and writes to "ours" or "stock" there."""
    words = COMMANDS[program].split()
    return ["sipblas", "run", *words, "ours"] if accelerated else [*words, "stock"]
