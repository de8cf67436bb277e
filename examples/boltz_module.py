"""Accelerates Boltz's outer product mean in one line. Needs PyTorch and boltz."""

import timeit

import torch
from boltz.model.layers.outer_product_mean import OuterProductMean

from sipblas.opm.torch import accelerate

torch.manual_seed(0)
module = OuterProductMean(c_in=64, c_hidden=32, c_out=128).eval()
torch.nn.init.normal_(module.proj_o.weight, std=1 / 32)  # it starts as zeros
msa = torch.randn(1, 256, 192, 64)  # batch, sequences, residues, channels
mask = (torch.rand(msa.shape[:-1]) < 0.9).float()


@torch.inference_mode()
def run() -> tuple[torch.Tensor, float]:
    return module(msa, mask), min(timeit.repeat(lambda: module(msa, mask), number=1, repeat=3))


theirs, their_seconds = run()
accelerate(module)
ours, our_seconds = run()

difference = float((ours - theirs).norm() / theirs.norm())
print(f"Relative difference {difference:.1e}.")
print(
    f"Boltz {their_seconds * 1e3:.0f} ms, sipblas {our_seconds * 1e3:.0f} ms: "
    f"{their_seconds / our_seconds:.1f} times as fast."
)
assert difference < 1e-5
