from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.nn import functional

import sipblas
from benchmarks.data import TOLERANCE, random, relative_error, rng, tensor
from benchmarks.harness import Call, Case, Contest
from sipblas import opm

FLOAT32, BFLOAT16 = np.dtype(np.float32), np.dtype(sipblas.bfloat16)
C_I, C_Z = 32, 128


def random_weights(c_m: int) -> opm.Weights:
    return opm.Weights(
        *(random((C_I, c_m), FLOAT32) / np.sqrt(c_m) for _ in range(2)),
        random((C_Z, C_I, C_I), FLOAT32) / C_I,
        left_b=random((C_I,), FLOAT32),
        right_b=random((C_I,), FLOAT32),
        outer_b=random((C_Z,), FLOAT32),
        norm_scale=random((c_m,), FLOAT32),
        norm_offset=random((c_m,), FLOAT32),
    )


def torch_projections(
    act: np.ndarray, mask: np.ndarray, weights: opm.Weights, work: torch.dtype, chunk: int
) -> Call:
    """Computes in the type `work`, `chunk` residues at a time, with both projections as one."""
    x, m = tensor(act), torch.tensor(mask, dtype=work)
    scale, offset, w, b = (
        torch.tensor(np.concatenate(arrays), dtype=work)
        for arrays in (
            [weights.norm_scale],
            [weights.norm_offset],
            [weights.left_w, weights.right_w],
            [weights.left_b, weights.right_b],
        )
    )
    n_seq, n_res, c_m = act.shape

    def run() -> tuple[torch.Tensor, ...]:
        kept = torch.float64 if work == torch.float64 else x.dtype
        both = torch.empty((n_res, 2 * C_I, n_seq), dtype=kept)
        for start in range(0, n_res, chunk):
            part = slice(start, start + chunk)
            normed = functional.layer_norm(x[:, part].to(work), (c_m,), scale, offset)
            both[part] = functional.linear(normed, w, b).mul_(m[:, part, None]).permute(1, 2, 0)
        return both[:, :C_I], both[:, C_I:], m.T @ m

    return run


def projections(n_seq: int, n_res: int, c_m: int, dtype: np.dtype, peer: str = "torch") -> Contest:
    act, weights = random((n_seq, n_res, c_m), dtype), random_weights(c_m)
    mask = rng.random((n_seq, n_res)) < 0.9
    peers = {
        f"torch: {work}, chunk {chunk}": torch_projections(act, mask, weights, work, chunk)
        for work in {torch.float32, tensor(act).dtype}
        for chunk in (2, 8, 32, n_res)
    }
    if peer != "torch":
        peers = {peer: lambda: opm.projections(act, mask, weights, workers=1)}
    exact = torch_projections(act[:, -4:], mask[:, -4:], weights, torch.float64, 4)()
    return Contest(
        lambda: opm.projections(act, mask, weights),
        peers,
        lambda result: max(relative_error(result[i][-4:], exact[i].numpy()) for i in range(2)),
        TOLERANCE[str(dtype)],
        flops=2 * n_seq * n_res * (2 * C_I * c_m + n_res),
        traffic=act.nbytes + 2 * n_seq * n_res * C_I * act.itemsize,
        bfloat16=dtype == BFLOAT16,
    )


def cases() -> Iterator[Case]:
    for dtype in (FLOAT32, BFLOAT16):
        for shape, target in [((512, 256, 256), 1.5), ((1024, 128, 64), None)]:
            name = f"projections {dtype} {'x'.join(map(str, shape))}"
            yield Case(name, target, partial(projections, *shape, dtype))
    yield Case(
        "projections float32 512x256x256, all threads",
        1.8,
        partial(projections, 512, 256, 256, FLOAT32, "1 thread"),
    )
