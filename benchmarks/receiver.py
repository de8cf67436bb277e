"""The uplink example: int16 samples and a channel in, symbols of the channel's type out."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks import pieces, solvers
from benchmarks.checks import error_from
from benchmarks.data import COMPLEX32, COMPLEX64, rng, sample
from benchmarks.harness import Case, Contest, Peers
from examples import uplink

SCALE = 1 / 32768


def contest(dtype: np.dtype) -> Contest:
    slot = uplink.transmit(rng, snr_db=10)
    slot = slot._replace(channel=slot.channel.astype(dtype))

    def receive(form: str, channel: Any, samples: Any, out: Any) -> Any:
        if isinstance(samples, torch.Tensor):
            received = samples.float().mul_(SCALE).view(torch.complex64)
        else:
            received = np.multiply(samples, SCALE, dtype=np.float32).view(COMPLEX64)
        return solvers.ridge_by(form, channel, received, reg=slot.noise, out=out)

    def peers() -> Peers:
        operations = {form: partial(receive, form) for form in solvers.NORMAL_EQUATIONS}
        out = np.zeros(slot.sent.shape, dtype)
        return pieces.forms(operations, [slot.channel, slot.samples], out, temporaries=True)

    exact = uplink.receive_in_numpy(sample(slot.samples).real, sample(slot.channel), slot.noise)
    return Contest(lambda: uplink.receive(slot), peers, error_from(exact), solvers.TOLERANCE)


def cases() -> Iterator[Case]:
    yield Case("receiver", 4, partial(contest, COMPLEX32))
    yield Case("receiver complex64", 4, partial(contest, COMPLEX64))
