from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from benchmarks import scaling
from benchmarks.checks import TOLERANCE, relative_error
from benchmarks.data import BFLOAT16, FLOAT32, random, rng, tensor
from benchmarks.harness import Case, Contest, Peers
from benchmarks.timing import Call
from sipblas import opm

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


def exact_projections(
    act: np.ndarray, mask: np.ndarray, weights: opm.Weights
) -> tuple[np.ndarray, ...]:
    """Left, right and the normaliser in double precision, by code that no contender shares."""
    x, m, w = act.astype(float), mask.astype(float), weights
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    x = x * w.norm_scale + w.norm_offset
    sides = (x @ w.left_w.T + w.left_b, x @ w.right_w.T + w.right_b)
    return *((side * m[..., None]).transpose(1, 2, 0) for side in sides), m.T @ m


def torch_projections(
    act: np.ndarray, mask: np.ndarray, weights: opm.Weights, work: torch.dtype, chunk: int
) -> Call:
    """Computes in the type `work`, `chunk` residues at a time, with both projections as one."""
    x, m, counted = tensor(act), torch.tensor(mask, dtype=work), torch.tensor(mask).float()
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
        both = torch.empty((n_res, 2 * C_I, n_seq), dtype=x.dtype)
        for start in range(0, n_res, chunk):
            part = slice(start, start + chunk)
            normed = functional.layer_norm(x[:, part].to(work), (c_m,), scale, offset)
            both[part] = functional.linear(normed, w, b).mul_(m[:, part, None]).permute(1, 2, 0)
        return both[:, :C_I], both[:, C_I:], counted.T @ counted

    return run


def projections(n_seq: int, n_res: int, c_m: int, dtype: np.dtype) -> Contest:
    act, weights = random((n_seq, n_res, c_m), dtype), random_weights(c_m)
    mask = rng.random((n_seq, n_res)) < 0.9
    exact = exact_projections(act[:, -4:], mask[:, -4:], weights)

    def peers() -> Peers:
        return {
            f"torch: {work}, chunk {chunk}": torch_projections(act, mask, weights, work, chunk)
            for work in {torch.float32, tensor(act).dtype}
            for chunk in (2, 8, 32, n_res)
        }

    def error(left: np.ndarray, right: np.ndarray, norm: np.ndarray) -> float:
        picked = (part.astype(float) for part in (left[-4:], right[-4:], norm[-4:, -4:]))
        # Unlike Python's, NumPy's maximum keeps a NaN.
        return np.max([*map(relative_error, picked, exact)])

    return Contest(
        partial(opm.projections, act, mask, weights),
        peers,
        error,
        TOLERANCE[str(dtype)],
        flops=2 * n_seq * n_res * (2 * C_I * c_m + n_res),
        traffic=act.nbytes + 2 * n_seq * n_res * C_I * act.itemsize,
        bfloat16=dtype == BFLOAT16,
    )


def cases() -> Iterator[Case]:
    for dtype in (FLOAT32, BFLOAT16):
        for shape, target in [((512, 256, 256), 1.5), ((1024, 128, 64), None)]:
            name = f"projections {dtype} {'x'.join(map(str, shape))}"
            build = partial(projections, *shape, dtype)
            yield Case(name, target, build, least_share=0.6 * (dtype == FLOAT32))
    yield Case(
        "projections bfloat16 508x150x256", 1.8, partial(projections, 508, 150, 256, BFLOAT16)
    )
    build = partial(projections, 512, 256, 256, FLOAT32)
    yield scaling.case("projections float32 512x256x256", build)
