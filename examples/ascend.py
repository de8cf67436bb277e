"""Precodes one 5G slot on an Ascend NPU: three products on one stream, timed with events."""

import sys

import numpy as np

from sipblas import acl

try:
    device = acl.Device(0)
except acl.AclError as error:
    sys.exit(str(error))

rng = np.random.default_rng(0)


def noise(*shape: int) -> np.ndarray:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


subcarriers, antennas, layers, symbols = 3276, 32, 4, 14
data, scrambler = noise(2, subcarriers, layers, symbols)
power, precoder = noise(subcarriers, layers), noise(subcarriers, antennas, layers)

with device, acl.Stream() as stream:
    d_data, d_scrambler, d_power, d_precoder = map(acl.asarray, (data, scrambler, power, precoder))
    # The first pass makes the plans and fills the pool, so only the second is timed.
    for _ in range(2):
        start = stream.record()
        d_sent = acl.gemm_batched(
            d_precoder, acl.colwise_mul(acl.mul(d_data, d_scrambler), d_power)
        )
        end = stream.record()
    sent = acl.asnumpy(d_sent)

exact = precoder @ (data.astype(complex) * scrambler * power[..., None])
relative = np.linalg.norm(sent - exact) / np.linalg.norm(exact)
print(f"{device.name}: {start.elapsed_time(end):.3f} ms for {subcarriers} subcarriers.")
print(f"Relative error against float64: {relative:.1e}.")
assert relative < 1e-5
