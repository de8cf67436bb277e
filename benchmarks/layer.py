"""The whole outer product mean, beside PyTorch and AlphaFold's own module."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import BFLOAT16, FLOAT32, random, rng, tensor, wide
from benchmarks.harness import Case, Contest, Peers
from benchmarks.opm import C_I, C_Z, exact_projections, random_weights
from benchmarks.timing import Call
from sipblas import opm

WEIGHTS = (
    "norm_scale",
    "norm_offset",
    "left_w",
    "left_b",
    "right_w",
    "right_b",
    "outer_w",
    "outer_b",
)


def torch_layer(
    act: np.ndarray,
    mask: np.ndarray,
    weights: opm.Weights,
    chunk: int,
    work: torch.dtype = torch.float32,
    fold: bool = False,
) -> Call:
    """Computes in the type `work`, `chunk` residues at a time, without wholly masked sequences.

    With `fold`, the output weights multiply the right projection first, as in sipblas when
    sequences are few.
    """
    whole = tensor(act), torch.tensor(mask, dtype=work)
    w = {name: torch.tensor(getattr(weights, name), dtype=work) for name in WEIGHTS}
    folding = w["outer_w"].permute(2, 1, 0).reshape(C_I, C_I * C_Z)
    _, n_res, c_m = act.shape

    def run() -> torch.Tensor:
        shown = whole[1].any(1)
        x, m = whole if shown.all() else (t.index_select(0, shown.nonzero()[:, 0]) for t in whole)
        normed = functional.layer_norm(x.to(work), (c_m,), w["norm_scale"], w["norm_offset"])
        left, right = (
            functional.linear(normed, w[f"{side}_w"], w[f"{side}_b"]).mul_(m[..., None])
            for side in ("left", "right")
        )
        norm = (m.T @ m + 1e-3)[..., None]
        out = torch.empty((n_res, n_res, C_Z), dtype=x.dtype)
        if fold:
            left, right = (side.transpose(0, 1).contiguous() for side in (left, right))
        for start in range(0, n_res, chunk):
            part = slice(start, start + chunk)
            if fold:
                folded = (right[part] @ folding).view(-1, len(x) * C_I, C_Z)
                lefts = left.view(n_res, -1).expand(len(folded), -1, -1)
                total = torch.baddbmm(w["outer_b"], lefts, folded)
                torch.div(total.transpose(0, 1), norm[:, part], out=out[:, part])
            else:
                outer = left[:, part].reshape(len(x), -1).T @ right.view(len(x), -1)
                pairs = outer.view(-1, C_I, n_res, C_I).transpose(1, 2).flatten(2)
                total = functional.linear(pairs, w["outer_w"].flatten(1), w["outer_b"])
                torch.div(total, norm[part], out=out[part])
        return out

    return run


def alphafold_layer(act: np.ndarray, mask: np.ndarray, weights: opm.Weights, chunk: int) -> Call:
    import haiku
    import jax
    from alphafold.model.modules import OuterProductMean
    from ml_collections import ConfigDict

    shown = np.flatnonzero(mask.any(1))

    def layer(act: jax.Array, mask: jax.Array) -> jax.Array:
        if len(shown) < len(mask):
            act, mask = act[shown], mask[shown]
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
    apply = haiku.without_apply_rng(haiku.transform(layer)).apply
    return compiled(apply, params, act, mask.astype(act.dtype))


def folded_jax_layer(act: np.ndarray, mask: np.ndarray, weights: opm.Weights, chunk: int) -> Call:
    """AlphaFold's arithmetic, with the output weights applied to the right projection first."""
    import jax
    from jax import numpy as jnp

    def layer(w: dict[str, jax.Array], act: jax.Array, mask: jax.Array) -> jax.Array:
        normed = jax.nn.standardize(act.astype(FLOAT32), epsilon=1e-5)
        normed = (normed * w["norm_scale"] + w["norm_offset"]).astype(act.dtype)
        left, right = (
            ((normed @ w[f"{side}_w"].T + w[f"{side}_b"]) * mask[..., None]).swapaxes(0, 1)
            for side in ("left", "right")
        )
        folded = jnp.einsum("jse,zce->scjz", right, w["outer_w"])

        def row(operands: tuple[jax.Array, jax.Array]) -> jax.Array:
            one_left, norm = operands
            return (jnp.tensordot(one_left, folded) + w["outer_b"]) / norm[:, None]

        return jax.lax.map(row, (left, mask.T @ mask + 1e-3), batch_size=chunk)

    params = {name: getattr(weights, name).astype(act.dtype) for name in WEIGHTS}
    return compiled(layer, params, act, mask.astype(act.dtype))


def compiled(function: Callable[..., Any], *arguments: Any) -> Call:
    import jax

    on_device = jax.device_put(arguments)
    program = jax.jit(function).lower(*on_device).compile()
    return lambda: program(*on_device).block_until_ready()


def inputs(
    shape: tuple[int, int, int], dtype: np.dtype, shown: int
) -> tuple[np.ndarray, np.ndarray, opm.Weights]:
    mask = rng.random(shape[:2]) < 0.9
    mask[0], mask[shown:] = True, False
    return random(shape, dtype), mask, random_weights(shape[2])


def contest(shape: tuple[int, int, int], dtype: np.dtype, shown: int) -> Contest:
    act, mask, weights = inputs(shape, dtype, shown)
    _, n_res, c_m = shape
    direct, folded = C_I * C_I * (shown + C_Z), C_I * C_Z * shown * (1 + C_I / n_res)

    def peers() -> Peers:
        forms = {
            f"torch: {work}, chunk {n}, {fold=}": torch_layer(act, mask, weights, n, work, fold)
            for work in {torch.float32, tensor(act).dtype}
            for n in (4, 16, 64)
            for fold in {False, folded < direct}
        } | {f"jax: chunk {n}": alphafold_layer(act, mask, weights, n) for n in (8, 32, 128)}
        if folded < direct:
            for n in (16, 64, n_res):
                forms[f"jax: folded, chunk {n}"] = folded_jax_layer(act, mask, weights, n)
        return forms

    left, right, norm = exact_projections(act[:, -4:], mask[:, -4:], weights)
    total = np.einsum("ijce,zce->ijz", left[:, None] @ right.mT, weights.outer_w)
    exact = (total + weights.outer_b) / (norm[..., None] + 1e-3)
    return Contest(
        lambda: opm.outer_product_mean(act, mask, weights),
        peers,
        error_from(exact, lambda result: wide(result[-4:, -4:])),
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
