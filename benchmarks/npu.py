"""Times each operator of `sipblas.acl` on the device, beside its twin on the CPU."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import sipblas
from sipblas import acl

ROUNDS = 5
# The CPU's function, the shapes of its arrays, and its other arguments.
CASES: list[tuple[Callable[..., Any], list[tuple[int, ...]], tuple[Any, ...]]] = [
    (sipblas.mul, [(2**20,)] * 2, ()),
    (sipblas.colwise_mul, [(4096, 256), (4096,)], ()),
    (sipblas.gemm_batched, [(3276, 16, 16)] * 2, ()),
    (sipblas.gemv_batched, [(3276, 16, 16), (3276, 16)], ()),
    (sipblas.fft.fft, [(256, 4096)], ()),
    (sipblas.fft.ifft, [(256, 4096)], ()),
    (sipblas.fft.irfft, [(256, 2049)], ()),
    (sipblas.fft.fft2, [(16, 256, 256)], ()),
    (sipblas.signal.convolve, [(40, 26208)], (np.hanning(32), "same")),
]


def on_device(call: Callable[[], Any], stream: acl.Stream) -> float:
    start = stream.record()
    call()
    return start.elapsed_time(stream.record())


def main(shrink: int = 1) -> None:
    rng = np.random.default_rng(0)
    print(f"{acl.Device().name}, complex64, in ms: the best of {ROUNDS} rounds.")
    print(f"{'':32}{'device':>10}{'with copies':>13}{'CPU':>10}")
    for function, shapes, options in CASES:
        sizes = [(max(shape[0] // shrink, 1), *shape[1:], 2) for shape in shapes]
        hosts = [rng.standard_normal(size, np.float32).view(np.complex64)[..., 0] for size in sizes]
        twin = getattr(acl, function.__name__)
        try:
            with acl.Stream() as stream:
                queued = partial(twin, *map(acl.asarray, hosts), *options)
                device = min(on_device(queued, stream) for _ in range(ROUNDS))
        except acl.AclError as error:
            print(f"{function.__name__}: {error}")
            continue
        calls = (partial(each, *hosts, *options) for each in (twin, function))
        copied, cpu = (1e3 * min(timeit.repeat(call, number=1, repeat=ROUNDS)) for call in calls)
        name = f"{function.__name__} {'x'.join(map(str, hosts[0].shape))}"
        print(f"{name:32}{device:10.3f}{copied:13.3f}{cpu:10.3f}")


if __name__ == "__main__":
    main()
