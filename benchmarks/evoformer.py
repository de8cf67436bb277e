"""AlphaFold 2's Evoformer block, and parts of it, under `jax.jit`, accelerated or not."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import sipblas
from benchmarks.checks import TOLERANCE, WrongResultError, relative_error
from benchmarks.data import BFLOAT16, FLOAT32, random, sample
from benchmarks.harness import Case, Contest, Peers
from benchmarks.timing import Call

N_SEQ, C_M, C_Z = 128, 256, 128
KEY = np.zeros(2, np.uint32)


def block(part: str, dtype: np.dtype, subbatch: int) -> Any:
    """It works in `dtype`, from and to float32, so that all contenders can be compared."""
    import haiku
    from alphafold.model import config, modules, utils

    model = config.model_config("model_1_multimer_v3").model
    model.global_config.subbatch_size = subbatch
    evoformer = model.embeddings_and_evoformer.evoformer

    def forward(*inputs: Any) -> tuple[Any, ...]:
        msa, pair, msa_mask, pair_mask = (each.astype(dtype) for each in inputs)
        overall = model.global_config
        with utils.bfloat16_context():
            if part == "row attention":
                own = evoformer.msa_row_attention_with_pair_bias
                results = [modules.MSARowAttentionWithPairBias(own, overall)(msa, msa_mask, pair)]
            elif part == "column attention":
                own = evoformer.msa_column_attention
                results = [modules.MSAColumnAttention(own, overall)(msa, msa_mask)]
            else:
                module = modules.EvoformerIteration(evoformer, overall, is_extra_msa=False)
                masks = {"msa": msa_mask, "pair": pair_mask}
                results = module({"msa": msa, "pair": pair}, masks, False).values()
        return tuple(each.astype(FLOAT32) for each in results)

    return haiku.transform(forward)


def random_parameter(_: str, name: str, spec: Any) -> np.ndarray:
    return random(spec.shape, FLOAT32) / 16 + (name == "scale")


def flops(part: str, n: int) -> float:
    """Of the matrix products, with 32 channels for each side of the outer product."""
    positions, pairs = N_SEQ * n, n * n
    row = 2 * positions * C_M * (5 * C_M + 2 * n)
    column = 2 * positions * C_M * (5 * C_M + 2 * N_SEQ)
    transition = 16 * positions * C_M**2
    outer_product = 128 * positions * C_M + 2048 * pairs * (N_SEQ + C_Z)
    pair_stack = 2 * pairs * C_Z * (30 * C_Z + 6 * n)
    whole = row + column + transition + outer_product + pair_stack
    return {"row attention": row, "column attention": column}.get(part, whole)


def contest(part: str, n_res: int) -> Contest:
    import haiku
    import jax

    # No key is masked, as sipblas would skip it.
    inputs = (
        random((N_SEQ, n_res, C_M), FLOAT32),
        random((n_res, n_res, C_Z), FLOAT32),
        np.ones((N_SEQ, n_res), FLOAT32),
        np.ones((n_res, n_res), FLOAT32),
    )
    model = block(part, FLOAT32, 4)
    params = haiku.data_structures.map(random_parameter, jax.eval_shape(model.init, KEY, *inputs))
    arguments = jax.device_put((params, KEY, *inputs))

    def contender(apply: Callable[..., Any]) -> Call:
        program = jax.jit(apply).lower(*arguments).compile()
        return lambda: jax.block_until_ready(program(*arguments))

    def peers() -> Peers:
        return {
            f"jax: {dtype}, sub-batch {n}": contender(block(part, dtype, n).apply)
            for dtype in (FLOAT32, BFLOAT16)
            for n in (4, 32)
        }

    # AlphaFold's own float32 stands in for double precision: it is far finer than bfloat16.
    right = [sample(np.asarray(each)) for each in contender(model.apply)()]

    def error(*results: np.ndarray) -> float:
        pairs = zip(results, right, strict=True)
        return float(np.max([relative_error(sample(ours), own) for ours, own in pairs]))

    ours = contender(sipblas.trunk.accelerate_haiku(model.apply))
    # The contest's tolerance has to admit the peers in bfloat16, and ours must do better.
    if not (off := error(*map(np.asarray, ours()))) <= TOLERANCE["float32"]:
        raise WrongResultError(f"sipblas is off by {off:.2g}, above {TOLERANCE['float32']}")
    return Contest(ours, peers, error, TOLERANCE["bfloat16"], flops=flops(part, n_res))


def cases() -> Iterator[Case]:
    for part, target in [
        ("row attention", 1.5),
        ("column attention", 1.5),
        ("evoformer block", 1.4),
    ]:
        for n_res in (128, 256, 384):
            yield Case(f"trunk {part} {N_SEQ}x{n_res}", target, partial(contest, part, n_res))
