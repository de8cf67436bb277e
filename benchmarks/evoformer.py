"""One block of AlphaFold 2's Evoformer under `jax.jit`, with and without `accelerate_haiku`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.checks import TOLERANCE, WrongResultError, relative_error
from benchmarks.data import BFLOAT16, FLOAT32, random, rng, sample
from benchmarks.harness import Case, Contest, Peers
from benchmarks.timing import Call
from sipblas.trunk import accelerate_haiku

N_SEQ, C_M, C_Z = 128, 256, 128
KEY = np.zeros(2, np.uint32)


def block(dtype: np.dtype, subbatch: int) -> Any:
    """It works in `dtype`, from and to float32, so that all contenders can be compared."""
    import haiku
    from alphafold.model import config, modules, utils

    model = config.model_config("model_1_multimer_v3").model
    model.global_config.subbatch_size = subbatch
    evoformer = model.embeddings_and_evoformer.evoformer

    def forward(*inputs: Any) -> tuple[Any, Any]:
        msa, pair, msa_mask, pair_mask = (each.astype(dtype) for each in inputs)
        module = modules.EvoformerIteration(evoformer, model.global_config, is_extra_msa=False)
        with utils.bfloat16_context():
            result = module({"msa": msa, "pair": pair}, {"msa": msa_mask, "pair": pair_mask}, False)
        return result["msa"].astype(FLOAT32), result["pair"].astype(FLOAT32)

    return haiku.transform(forward)


def random_parameter(_: str, name: str, spec: Any) -> np.ndarray:
    return random(spec.shape, FLOAT32) / 16 + (name == "scale")


def contest(n_res: int) -> Contest:
    import haiku
    import jax

    msa_mask = (rng.random((N_SEQ, n_res)) < 0.9).astype(FLOAT32)
    inputs = (
        random((N_SEQ, n_res, C_M), FLOAT32),
        random((n_res, n_res, C_Z), FLOAT32),
        msa_mask,
        np.ones((n_res, n_res), FLOAT32),
    )
    model = block(FLOAT32, 4)
    params = haiku.data_structures.map(random_parameter, jax.eval_shape(model.init, KEY, *inputs))
    arguments = jax.device_put((params, KEY, *inputs))

    def contender(apply: Callable[..., Any]) -> Call:
        program = jax.jit(apply).lower(*arguments).compile()
        return lambda: jax.block_until_ready(program(*arguments))

    def peers() -> Peers:
        return {
            f"jax: {dtype}, sub-batch {n}": contender(block(dtype, n).apply)
            for dtype in (FLOAT32, BFLOAT16)
            for n in (4, 32)
        }

    # AlphaFold's own float32 stands in for double precision: it is far finer than bfloat16.
    right = [sample(np.asarray(each)) for each in contender(model.apply)()]

    def error(*results: np.ndarray) -> float:
        pairs = zip(results, right, strict=True)
        return float(np.max([relative_error(sample(ours), own) for ours, own in pairs]))

    ours = contender(accelerate_haiku(model.apply))
    # The contest's tolerance has to admit the peers in bfloat16, and ours must do better.
    if not (off := error(*map(np.asarray, ours()))) <= TOLERANCE["float32"]:
        raise WrongResultError(f"sipblas is off by {off:.2g}, above {TOLERANCE['float32']}")
    return Contest(ours, peers, error, TOLERANCE["bfloat16"])


def cases() -> Iterator[Case]:
    for n_res in (128, 256, 384):
        yield Case(f"evoformer block {N_SEQ}x{n_res}", 1.4, partial(contest, n_res))
