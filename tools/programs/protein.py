"""A random protein and its alignment."""

import random
from pathlib import Path

RESIDUES = "ACDEFGHIKLMNPQRSTVWY"


def write_alignment(path: Path, length: int, rows: int) -> str:
    """Write an A3M file, and return its first sequence."""
    rng = random.Random(0)
    query = rng.choices(RESIDUES, k=length)
    others = [
        [rng.choice([own, own, "-", rng.choice(RESIDUES)]) for own in query]
        for _ in range(rows - 1)
    ]
    path.write_text("".join(f">{i}\n{''.join(row)}\n" for i, row in enumerate([query, *others])))
    return "".join(query)
