"""Two chains that stay on an Ascend NPU: a radar's matched filter, and a 5G precoder."""

import sys

import numpy as np

from sipblas import acl

rng = np.random.default_rng(0)


def noise(*shape: int) -> np.ndarray:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def compress(echoes: np.ndarray, response: acl.DeviceArray) -> np.ndarray:
    """One copy in, three steps on the device, and one copy out."""
    return acl.asnumpy(acl.ifft(acl.mul(acl.fft(acl.asarray(echoes)), response)))


def report(name: str, result: np.ndarray, exact: np.ndarray) -> None:
    relative = np.linalg.norm(result - exact) / np.linalg.norm(exact)
    print(f"{name}. Relative error against float64: {relative:.1e}.")
    assert relative < 1e-4


def radar(pulses: int = 64, samples: int = 1024) -> None:
    chirp = np.exp(1j * np.pi * np.arange(128) ** 2 / 128)
    matched = np.broadcast_to(np.fft.fft(chirp, samples).conj(), (pulses, samples))
    response = acl.asarray(matched, np.complex64)
    for delay in (100, 300):
        echoes = noise(pulses, samples)
        echoes[:, delay : delay + len(chirp)] += chirp
        profile = compress(echoes, response)
        exact = np.fft.ifft(np.fft.fft(echoes.astype(complex)) * matched)
        report(f"An echo at sample {abs(profile).sum(0).argmax()}", profile, exact)


def precoder(stream: acl.Stream, subcarriers: int = 3276, layers: int = 4) -> None:
    data, scrambler = noise(2, subcarriers, layers, 14)
    power, weights = noise(subcarriers, layers), noise(subcarriers, 32, layers)
    d_data, d_scrambler, d_power, d_weights = map(acl.asarray, (data, scrambler, power, weights))
    # The first pass makes the plans and fills the pool, so only the second is timed.
    for _ in range(2):
        start = stream.record()
        sent = acl.gemm_batched(d_weights, acl.colwise_mul(acl.mul(d_data, d_scrambler), d_power))
        end = stream.record()
    exact = weights @ (data.astype(complex) * scrambler * power[..., None])
    report(f"A slot in {start.elapsed_time(end):.3f} ms", acl.asnumpy(sent), exact)


if __name__ == "__main__":
    try:
        device = acl.Device(0)
    except acl.AclError as error:
        sys.exit(str(error))
    print(device.name)
    with device, acl.Stream() as stream:
        radar()
        # The Ascend 950 has none of SiP's BLAS.
        if not device.name.startswith("Ascend950"):
            precoder(stream)
