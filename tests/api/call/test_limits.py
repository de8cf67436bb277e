"""Input past a stated limit is refused at once, and an empty result comes at once."""

from tests.support import needs_plain_malloc, run_python

CALLS = {
    "pinv_batched(np.empty((10**15, 2, 0))).shape": "(1000000000000000, 0, 2)",
    "svd_batched(np.empty((10**15, 0, 2), 'F')).S.shape": "(1000000000000000, 0)",
    "lmmse_batched(np.empty((10**15, 2, 0)), [1, 2], noise_var=1)[0].size": "0",
    "ridge_batched(np.empty((10**15, 2, 0))).size": "0",
    "vector_norm(np.empty((10**15, 0, 2)), axis=2).size": "0",
    "fft.fftn(np.ones(4), s=range(10**12))": "s must have at most 64 entries",
    "fft.fftn(np.ones(4), axes=vast.astype(int, copy=False))": "axes must have at most 64",
    "mean(np.ones(4), range(10**30))": "axis must have at most 64 entries",
    "fft.fft(np.ones(4), 2**32 + 1)": "n must be at most 2**32",
    "fft.fft(vast, 4, window='hann')": "window must have at most 2**27 points",
    "fft.fft(vast, 4, window=vast)": "window must have at most 2**27 points",
    "signal.convolve(np.ones(4), vast, 'same')": "h must have at most 2**27 taps",
    "signal.correlate(np.ones((2, 2)), vast.reshape(2, -1), 'same')": "at most 2**27 taps",
    "signal.upfirdn(vast, np.ones(4), down=2**22)": "h must have at most 2**27 taps",
    "signal.Filter(vast)": "h must have at most 2**27 taps",
    "signal.Filter([1], 2**22 + 1)": "up must be from 1 to 4194304",
    "signal.resample_poly(np.ones(4), 1, 2, window=vast)": "window must have at most 2**27",
    "signal.resample_poly(np.ones(4), 1, 10**9)": "down in lowest terms must be from 1",
    "signal.resample_poly(np.ones(4), 10**12, 2 * 10**12).size": "2",
    "signal.resample_poly(np.ones(4), 4 * 10**6 + 3, 10**6, workers=0)": "workers must be",
    "signal.resample_poly(np.ones(0), 4 * 10**6 + 3, 10**6).size": "0",
    "signal.interpolate(np.ones(4), [1], taps=vast.reshape(2, -1))": "at most 2**27 taps",
}


@needs_plain_malloc
def test_under_a_cap_on_memory_and_time():
    done = run_python(f"""
        import resource, signal as alarms, numpy as np
        from sipblas import *
        from sipblas import signal

        vast = np.broadcast_to(1, 10**12)
        signal.convolve([1.0], [1.0])
        mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + (64 << 20),) * 2)
        for call in {list(CALLS)}:
            alarms.setitimer(alarms.ITIMER_VIRTUAL, 2)
            try:
                print(eval(call))
            except ValueError as error:
                print(error)
    """)
    lines = done.stdout.splitlines()
    for (call, expected), line in zip(CALLS.items(), lines, strict=True):
        assert line == expected if expected.isdigit() else expected in line, call
