"""Stand-ins for the models' modules. Pickles name this file and its classes, so neither moves."""

import torch
from torch import nn


def mean(norm, left, right, output, m, mask):
    mask = (m.new_ones(m.shape[:-1]) if mask is None else mask)[..., None]
    a, b = (side(norm(m)) * mask for side in (left, right))
    total = output(torch.einsum("...sic,...sje->...ijce", a, b).flatten(-2))
    return total / (torch.einsum("...sic,...sjc->...ijc", mask, mask) + 1e-3)


class OpenFoldLike(nn.Module):
    def __init__(self, bias=True, eps=1e-3):
        super().__init__()
        self.eps, self.layer_norm, self.linear_out = eps, nn.LayerNorm(6), nn.Linear(9, 5)
        self.linear_1, self.linear_2 = nn.Linear(6, 3, bias), nn.Linear(6, 3, bias)

    def forward(self, m, mask=None, chunk_size=None, inplace_safe=False):
        return mean(self.layer_norm, self.linear_1, self.linear_2, self.linear_out, m, mask)


class FastFoldLike(nn.Module):
    def __init__(self):
        super().__init__()
        self.layernormM, self.o_linear = nn.LayerNorm(6), nn.Linear(9, 5)
        self.linear_a, self.linear_b = nn.Linear(6, 3), nn.Linear(6, 3)

    def forward(self, M, M_mask, Z_raw):
        return mean(self.layernormM, self.linear_a, self.linear_b, self.o_linear, M, M_mask) + Z_raw


class BoltzLike(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.proj_o = nn.LayerNorm(6), nn.Linear(9, 5)
        self.proj_a, self.proj_b = nn.Linear(6, 3, False), nn.Linear(6, 3, False)

    def forward(self, m, mask, chunk_size=None):
        a, b = (side(self.norm(m)) * mask[..., None] for side in (self.proj_a, self.proj_b))
        total = torch.einsum("...sic,...sje->...ijce", a, b).flatten(-2)
        return self.proj_o(total / (mask.mT @ mask).clamp(min=1)[..., None])


def with_sines(model):
    """Sines outlast a random generator's stream."""
    for index, value in enumerate(model.state_dict().values()):
        value.copy_(torch.arange(value.numel()).double().square().add(index).sin().view_as(value))
    return model


def stored_model():
    """What the pickles hold, before `accelerate`."""
    kinds = {"openfold": OpenFoldLike, "fastfold": FastFoldLike, "boltz": BoltzLike}
    return with_sines(nn.ModuleDict({name: kind() for name, kind in kinds.items()}))
