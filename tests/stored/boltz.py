"""What the stored Pairformer layer holds. Its pickle names Boltz's own classes."""

import torch
from boltz.model.layers.pairformer import PairformerLayer

from tests.stored.modules import with_sines


def stored_layer():
    return with_sines(PairformerLayer(8, 4, 2, 0.0, 4, 2, v2=True)).eval()


def inputs(n):
    """The singles, the pairs and their two masks."""
    generator = torch.Generator().manual_seed(n)
    mask = (torch.arange(n) < n - 2).float()[None]
    s, z = (torch.randn(shape, generator=generator) for shape in [(1, n, 8), (1, n, n, 4)])
    return s, z, mask, mask[..., None] * mask
