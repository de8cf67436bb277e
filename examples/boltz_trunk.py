"""Accelerates a layer of Boltz's Pairformer in one line. Needs PyTorch, einops and boltz."""

import timeit

import torch
from boltz.model.layers.pairformer import PairformerLayer

import sipblas

torch.manual_seed(0)
layer = PairformerLayer(token_s=384, token_z=128, v2=True).eval()
for weight in layer.parameters():
    if weight.dim() == 2:  # gates and outputs start as zeros
        torch.nn.init.normal_(weight, std=weight.shape[1] ** -0.5)
single, pair = torch.randn(1, 128, 384), torch.randn(1, 128, 128, 128)
mask = (torch.arange(128) < 120).float()[None]  # the last 8 residues are padding
inputs = single, pair, mask, mask[:, :, None] * mask[:, None]


@torch.inference_mode()
def run() -> tuple[torch.Tensor, float]:
    return layer(*inputs)[1], min(timeit.repeat(lambda: layer(*inputs), number=1, repeat=3))


theirs, their_seconds = run()
sipblas.trunk.accelerate(layer)  # the added line
ours, our_seconds = run()

for name, code in sipblas.trunk.explain(layer).items():
    print(f"{name}: {code}")
difference = float((ours - theirs).norm() / theirs.norm())
print(f"Relative difference {difference:.1e}.")
print(
    f"Boltz {their_seconds * 1e3:.0f} ms, sipblas {our_seconds * 1e3:.0f} ms: "
    f"{their_seconds / our_seconds:.1f} times as fast."
)
assert difference < 1e-5
