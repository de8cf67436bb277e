"""Peak resident memory of the outer product mean, each contender in a process of its own."""

from collections.abc import Iterator
from functools import partial

from benchmarks import layer
from benchmarks.data import FLOAT32
from benchmarks.resident import in_new_process, peak_mib
from sipblas import opm

N_SEQ, C_M, CHUNK = 128, 256, 16
CONTENDERS = ("sipblas", "torch", "jax")


def growth(contender: str, n_res: int) -> float:
    arguments = layer.inputs((N_SEQ, n_res, C_M), FLOAT32, N_SEQ)
    peer = {"torch": layer.torch_layer, "jax": layer.alphafold_layer}.get(contender)
    call = peer(*arguments, CHUNK) if peer else partial(opm.outer_product_mean, *arguments)
    return peak_mib(call)


def report() -> Iterator[str]:
    yield (
        f"\nMiB at the peak of the float32 layer, beyond its input and result; {N_SEQ} sequences, "
        f"peers in chunks of {CHUNK} residues.\n\n"
        f"| residues | two projections | {' | '.join(CONTENDERS)} |\n|---|---|---|---|---|"
    )
    for n_res in (256, 1024):
        result = 4 * n_res * n_res * layer.C_Z / 2**20
        sizes = [8 * N_SEQ * n_res * layer.C_I / 2**20]
        sizes += [in_new_process(growth, name, n_res) - result for name in CONTENDERS]
        yield f"| {n_res} | {' | '.join(f'{size:.0f}' for size in sizes)} |"
