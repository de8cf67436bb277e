"""Accelerates a block of AlphaFold 2's Evoformer in one line. Needs JAX, Haiku and AlphaFold."""

import haiku as hk
import jax
import numpy as np
from alphafold.model import config, modules

from sipblas.trunk import accelerate_haiku

settings = config.model_config("model_1_multimer_v3").model
rng = np.random.default_rng(0)


def random(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


@hk.transform
def block(activations: dict, masks: dict) -> dict:
    evoformer = settings.embeddings_and_evoformer.evoformer
    module = modules.EvoformerIteration(evoformer, settings.global_config, is_extra_msa=False)
    return module(activations, masks, is_training=False)


activations = {"msa": random(32, 48, 256), "pair": random(48, 48, 128)}
masks = {"msa": np.ones((32, 48), np.float32), "pair": np.ones((48, 48), np.float32)}
key = jax.random.PRNGKey(0)
# Random weights, since AlphaFold's output layers start as zeros.
shapes = jax.eval_shape(block.init, key, activations, masks)
params = jax.tree.map(lambda each: random(*each.shape) / 8, shapes)

apply = block.apply
theirs = jax.jit(apply)(params, key, activations, masks)
apply = accelerate_haiku(apply)  # the added line
ours = jax.jit(apply)(params, key, activations, masks)

for name in ("msa", "pair"):
    difference = np.linalg.norm(ours[name] - theirs[name]) / np.linalg.norm(theirs[name])
    print(f"Relative difference in the {name} representation: {difference:.1e}.")
    assert difference < 1e-5
