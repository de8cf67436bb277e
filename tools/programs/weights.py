"""Random weights for a PyTorch model."""

from typing import Any

import torch


def randomized(model: Any) -> Any:
    """The models start their last layers at zero, and no block would then show in a result."""
    generator = torch.Generator().manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.dim() == 2 and "fourier" not in name:
            weight.data.normal_(std=0.5 * weight.shape[1] ** -0.5, generator=generator)
    return model.eval()
