"""A 5G uplink in Sionna: as it is, with PyTorch's operators in sipblas, and with its equaliser."""

import time
from collections.abc import Callable
from typing import Any

import sionna.phy
import torch
from sionna.phy import channel, mimo, nr, ofdm

import sipblas

USERS, NOISE = 4, 0.5


def equalizer(y: Any, h: Any, s: Any, **options: Any) -> tuple[Any, Any]:
    """It takes the place of Sionna's `lmmse_equalizer` where no gradient is needed."""
    symbols, variance = sipblas.lmmse_batched(h, y[..., None], noise_cov=s)
    return symbols[..., 0], variance


def link(antennas: int, equalize: Any = "lmmse", slots: int = 4) -> Callable[[], tuple[Any, Any]]:
    """Each call sends the same slots over the same channels, and gives the bits sent and found."""
    configs = [nr.PUSCHConfig() for _ in range(USERS)]
    for port, config in enumerate(configs):
        config.carrier.n_size_grid, config.dmrs.dmrs_port_set = 16, [port]
    transmitter = nr.PUSCHTransmitter(configs)
    grid, streams = transmitter.resource_grid, mimo.StreamManagement([[1] * USERS], 1)
    fading = channel.OFDMChannel(channel.RayleighBlockFading(1, antennas, USERS, 1), grid)
    bits = transmitter._num_bits_per_symbol
    detector = ofdm.LinearDetector(equalize, "bit", "maxlog", grid, streams, "qam", bits)
    receiver = nr.PUSCHReceiver(transmitter, mimo_detector=detector, stream_management=streams)

    def run() -> tuple[Any, Any]:
        sionna.phy.config.seed = 0
        x, sent = transmitter(slots)
        return sent, receiver(fading(x, NOISE), torch.tensor(NOISE))

    return run


def timed(name: str, run: Callable[[], tuple[Any, Any]]) -> None:
    run()
    start = time.perf_counter()
    sent, found = run()
    print(f"{name}: {time.perf_counter() - start:.2f} s, {int((sent != found).sum())} bit errors")
    assert torch.equal(sent, found)


if __name__ == "__main__":
    timed("Sionna as it is", link(64, slots=1))
    with sipblas.torch.backend():
        timed("with PyTorch's operators in sipblas", link(64, slots=1))
        timed("with lmmse_batched as its equaliser too", link(64, equalizer, slots=1))
