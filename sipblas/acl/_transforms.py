"""The public transforms. SiP's are unscaled, along the last axes, and check little."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sipblas._call._dtypes import COMPLEX64, FLOAT32, Array, is_real
from sipblas.acl import _binding, _launches, _lengths, _moves
from sipblas.acl._array import DeviceArray
from sipblas.acl._call import ALL_CHIPS, SignalCall
from sipblas.acl._handles import current
from sipblas.acl._runtime import RUNTIME
from sipblas.acl._torch_npu import takes_tensors
from sipblas.fft import _functions as cpu
from sipblas.fft._plans import roots
from sipblas.fft._request import Request, one_axis, refuse_plan, several_axes


def _twin(function: Callable[..., Any], doc: str) -> Callable[..., Any]:
    """Return the device's form of a CPU transform, which has all its arguments but `workers`."""
    name, parameters = function.__name__, inspect.signature(function).parameters.values()
    signature = inspect.Signature([each for each in parameters if each.name != "workers"])

    def twin(*arguments: Any, **keywords: Any) -> Any:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{name}() {error}") from None
        bound.apply_defaults()
        return _run(name, **bound.arguments)

    twin.__name__, twin.__qualname__, twin.__doc__ = name, name, doc
    vars(twin)["__signature__"] = signature
    return takes_tensors(twin)


fft = _twin(
    cpu.fft,
    """Compute `sipblas.fft.fft` on the current device.

    Past 256 points, `n` has no prime factor over 47.
    A device array `x` is complex64, and is transformed on the current stream without waiting.
    A host array is copied over as complex64, and the result back. `x` never changes, and `window`
    is read on the host. `out`, `dtype` and the result are as in `mul`.
    """,
)
ifft = _twin(cpu.ifft, "Compute the inverse of `fft`, with the same arguments.")
rfft = _twin(
    cpu.rfft,
    "Compute `sipblas.fft.rfft`, as `fft` does. A device array is float32, and `axis` its last.",
)
irfft = _twin(
    cpu.irfft,
    "Compute the inverse of `rfft`. On the device the result is float32, and `axis` the last.",
)
fft2 = _twin(cpu.fft2, "Compute `sipblas.fft.fft2` over one or two axes, as `fft` does.")
ifft2 = _twin(cpu.ifft2, "Compute the inverse of `fft2`, with the same arguments.")


def _run(name: str, x: Any, overwrite_x: bool, out: Any, dtype: Any, **options: Any) -> Any:
    call = SignalCall(f"fft.{name}", cpu.SIGNATURES[name], ALL_CHIPS, x, out, dtype)
    # An earlier one launches 24 cores on a workspace that it has sized for 20.
    call.require_sip((9, 0), "a transform needs SiP 9.0 or later, as its version.info must show")
    refuse_plan(options.pop("plan"))
    check = several_axes if "axes" in options else one_axis
    request = check(name, call.x.shape, **options)
    call.require(len(request.axes) in (1, 2), f"axes must be one or two, got {request.axes}")
    # The order of two axes changes no value, and in this one the last two need no moving.
    if request.axes[0] > request.axes[-1]:
        request = request._replace(axes=request.axes[::-1], lengths=request.lengths[::-1])
    context = current()[0]
    limit = _lengths.refusal(context.chip, request.lengths, request.real, request.inverse)
    call.require(limit is None, str(limit))
    points = math.prod(request.lengths)
    if request.shift and request.inverse:
        call.require(call.x.shape[request.axes[0]] == points, "with shift, n must be that of x")
    if request.window is not None:
        call.require_single("window", request.window)
    call.require(
        RUNTIME.claim_transforms(context),
        f"SiP's transforms must keep to one device of a process, which is not {context.index}",
    )
    source = FLOAT32 if request.real and not request.inverse else COMPLEX64
    result = FLOAT32 if request.real and request.inverse else COMPLEX64
    lengths = [points // 2 + 1] if is_real(result) else request.lengths
    shape = request.result_shape(call.x.shape)
    sizes = dict(zip(request.axes, lengths, strict=True))
    return call.run(partial(_transform, request), sizes, shape, {source: result})


def _factors(request: Request) -> tuple[Array, Array]:
    """What multiplies the input and the result. A shift is a phase that turns along the signal."""
    n, before, after = request.lengths[-1], np.ones(1, complex), np.ones(1, complex)
    if request.window is not None:
        window = request.window[:n]
        before = np.pad(window.astype(complex), (0, n - len(window)))
    if request.shift and request.inverse:
        after = roots(np.arange(n) * (n // 2), n)
    elif request.shift:
        before = before * roots(np.arange(n) * (n // 2), n).conj()
    # The device multiplies only complex numbers.
    if request.real and not request.inverse:
        return before, after * request.scale
    return before * request.scale, after


def _transform(request: Request, x: DeviceArray) -> DeviceArray:
    """Along the last axes."""
    before, after = _factors(request)
    # SiP uses some inputs as scratch, so it never gets the caller's.
    x = _moves.copied(x) if (before == 1).all() else _moves.multiplied(x, before)
    if math.prod(request.lengths) == 1 and not request.real:
        return x
    lengths = [n for n in request.lengths if n > 1] or [1]
    if not _lengths.is_one_kernel(current()[0].chip, lengths):
        for _ in lengths:
            x = _moves.moved(_queue(request, x, [x.shape[-1]]), x.ndim - 2, x.ndim - 1)
        return x
    out = _queue(request, x, lengths)
    return out if (after == 1).all() else _moves.multiplied(out, after)


def _queue(request: Request, x: DeviceArray, lengths: list[int]) -> DeviceArray:
    """One plan's work."""
    if not request.real:
        kind, batch = _binding.C2C, x.size // math.prod(lengths)
        out = DeviceArray(x.size + _lengths.read_beyond(lengths))._start(x.shape)
    elif request.inverse:
        kind, batch = _binding.C2R, x.size // x.shape[-1]
        out = DeviceArray((*x.shape[:-1], *lengths), FLOAT32)
    else:
        kind, batch = _binding.R2C, x.size // x.shape[-1]
        out = DeviceArray((*x.shape[:-1], lengths[0] // 2 + 1))
    return _launches.transform(kind, request.inverse, batch, *lengths).queue([x], out)
