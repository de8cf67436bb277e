"""The whole outer product mean, beside PyTorch and AlphaFold's own module."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from benchmarks.data import TOLERANCE, random, relative_error, rng, tensor
from benchmarks.harness import Call, Case, Contest
from benchmarks.opm import BFLOAT16, C_I, C_Z, FLOAT32, random_weights
from sipblas import opm


def torch_layer(
    act: np.ndarray,
    mask: np.ndarray,
    weights: opm.Weights,
    chunk: int,
    work: torch.dtype | None = None,
) -> Call:
    """Computes in the type `work`, `chunk` left residues at a time."""
    x = tensor(act)
    work = work or x.dtype
    m = torch.tensor(mask, dtype=work)
    names = ["norm_scale", "norm_offset", "left_w", "left_b", "right_w", "right_b", "outer_w"]
    w = {name: torch.tensor(getattr(weights, name), dtype=work) for name in [*names, "outer_b"]}
    n_seq, n_res, c_m = act.shape

    def run() -> torch.Tensor:
        normed = functional.layer_norm(x.to(work), (c_m,), w["norm_scale"], w["norm_offset"])
        left, right = (
            functional.linear(normed, w[f"{side}_w"], w[f"{side}_b"]).mul_(m[..., None])
            for side in ("left", "right")
        )
        norm = (m.T @ m + 1e-3)[..., None]
        out = torch.empty(
            (n_res, n_res, C_Z), dtype=torch.float64 if work.itemsize > 4 else x.dtype
        )
        for start in range(0, n_res, chunk):
            rows = slice(start, start + chunk)
            outer = left[:, rows].reshape(n_seq, -1).T @ right.view(n_seq, -1)
            pairs = outer.view(-1, C_I, n_res, C_I).transpose(1, 2).flatten(2)
            total = functional.linear(pairs, w["outer_w"].flatten(1), w["outer_b"])
            torch.div(total, norm[rows], out=out[rows])
        return out

    return run


def alphafold_layer(act: np.ndarray, mask: np.ndarray, weights: opm.Weights, chunk: int) -> Call:
    import haiku
    import jax
    from alphafold.model.modules import OuterProductMean
    from ml_collections import ConfigDict

    def layer(act: jax.Array, mask: jax.Array) -> jax.Array:
        config = ConfigDict({"chunk_size": chunk, "num_outer_channel": C_I})
        module = OuterProductMean(config, ConfigDict({"zero_init": False}), C_Z, name="m")
        return module(act, mask, is_training=False)

    w = weights
    params = {
        "m": {"output_w": w.outer_w.transpose(1, 2, 0), "output_b": w.outer_b},
        "m/left_projection": {"weights": w.left_w.T, "bias": w.left_b},
        "m/right_projection": {"weights": w.right_w.T, "bias": w.right_b},
    }
    params = jax.tree.map(lambda array: array.astype(act.dtype), params)
    params["m/layer_norm_input"] = {"scale": w.norm_scale, "offset": w.norm_offset}
    inputs = jax.device_put((params, act, mask.astype(act.dtype)))
    apply = jax.jit(haiku.without_apply_rng(haiku.transform(layer)).apply)
    compiled = apply.lower(*inputs).compile()
    return lambda: compiled(*inputs).block_until_ready()


def inputs(
    shape: tuple[int, int, int], dtype: np.dtype, shown: int
) -> tuple[np.ndarray, np.ndarray, opm.Weights]:
    mask = rng.random(shape[:2]) < 0.9
    mask[0], mask[shown:] = True, False
    return random(shape, dtype), mask, random_weights(shape[2])


def contest(shape: tuple[int, int, int], dtype: np.dtype, shown: int) -> Contest:
    act, mask, weights = inputs(shape, dtype, shown)
    peers = {
        f"torch: {work}, chunk {chunk}": torch_layer(act, mask, weights, chunk, work)
        for work in {torch.float32, tensor(act).dtype}
        for chunk in (4, 16, 64)
    } | {f"jax: chunk {n}": alphafold_layer(act, mask, weights, n) for n in (8, 32, 128)}
    exact = torch_layer(act[:, -4:], mask[:, -4:], weights, 4, torch.float64)().numpy()
    _, n_res, c_m = shape
    direct, folded = C_I * C_I * (shown + C_Z), C_I * C_Z * shown * (1 + C_I / n_res)
    return Contest(
        lambda: opm.outer_product_mean(act, mask, weights),
        peers,
        lambda result: relative_error(result[-4:, -4:], exact),
        TOLERANCE[str(dtype)],
        flops=2 * n_res * (shown * 2 * C_I * c_m + n_res * min(direct, folded)),
        bfloat16=dtype == BFLOAT16,
    )


def cases() -> Iterator[Case]:
    for shape, dtype, shown, target in [
        ((512, 256, 256), FLOAT32, 512, 1.4),
        ((1024, 128, 64), FLOAT32, 1024, 1.4),
        ((512, 256, 256), BFLOAT16, 512, 1.3),
        ((1024, 128, 64), BFLOAT16, 1024, 1.3),
        ((8, 256, 256), FLOAT32, 8, 4),
        ((8, 256, 256), BFLOAT16, 8, 4),
        ((512, 256, 256), FLOAT32, 128, 3),
    ]:
        name = f"layer {dtype} {'x'.join(map(str, shape))}"
        name += f", {shown} unmasked" if shown < shape[0] else ""
        build = partial(contest, shape, dtype, shown)
        yield Case(name, target, build, least_share=0.8 * (shown >= 512))
