"""What calls cost in allocations and waits, and what failures leave behind."""

import atexit
import os
import pickle
import time
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import numpy as np
import pytest

from sipblas import acl, complex32
from sipblas.acl import _context
from tests.api.acl.support import calls, fail, in_new_process, integers, live, runtime

WAITS = "aclrtSynchronizeStream", "aclrtSynchronizeEvent", "aclrtMemcpy", "kernel"
ALLOCATIONS = "aclrtMalloc", "aclrtFree", "aclrtCreateStream", "aclrtCreateEvent"
ALLOCATIONS += "asdBlasCreate", "asdFftCreate"


def chain(a, x):
    scaled = acl.colwise_mul(acl.mul(a, a), x)
    return acl.gemv_batched(acl.gemm_batched(scaled, a, out=scaled), x, trans="C")


def chain_exactly(a, x):
    return np.einsum("bij,bi->bj", (a * a * x[..., None] @ a).conj(), x)


@in_new_process()
def test_a_loop_allocates_nothing_after_its_first_pass_and_never_waits():
    hosts = integers(6, 4, 4), integers(6, 4)
    a, x = map(acl.asarray, hosts)
    chain(a, x)
    before = calls(*WAITS, *ALLOCATIONS)
    for _ in range(200):
        chain(a, x)
    assert calls(*WAITS, *ALLOCATIONS) == before
    assert live("tensor") == 0
    assert np.array_equal(acl.asnumpy(chain(a, x)), chain_exactly(*hosts))


@in_new_process()
def test_a_stream_waits_once_for_each_write_on_another():
    x, w, stream = acl.asarray(integers(5)), acl.asarray(integers(5)), acl.Stream()
    for writes in 1, 2:
        acl.mul(w, x, out=w)
        before = calls("aclrtCreateEvent")
        with stream:
            products = [acl.mul(w, x) for _ in range(50)]
        assert calls("aclrtCreateEvent") == before + 1
        assert np.array_equal(acl.asnumpy(products[0]), integers(5) ** (writes + 2))


@pytest.mark.parametrize("is_throttled", [False, True])
@in_new_process()
def test_memory_that_only_another_stream_uses_does_not_pile_up(is_throttled):
    stream, total = acl.Stream(), acl.asarray(np.ones(5, "F"))
    for k in range(100):
        factor = acl.asarray(np.full(5, 1j ** (k % 3), "F"))
        with stream:
            acl.mul(total, factor, out=total)
        if is_throttled:
            stream.record().synchronize()
    assert live("allocation") <= 12
    assert np.array_equal(acl.asnumpy(total), [-1j] * 5)


@in_new_process()
def test_of_many_busy_buffers_the_oldest_is_reused():
    x = acl.asarray(integers(5))
    with acl.Stream():
        products = [acl.mul(x, x) for _ in range(8)]
    oldest = products[0]._lease.buffer
    while products:
        del products[0]
    assert acl.empty(5)._lease.buffer is oldest


@in_new_process()
def test_a_chain_of_transforms_copies_once_each_way():
    from examples.ascend import compress

    echoes, response = integers(4, 300), acl.asarray(integers(4, 300, seed=1))
    compress(echoes, response)
    before = calls("aclrtMemcpy"), calls(*ALLOCATIONS)
    profile = compress(echoes, response)
    assert (calls("aclrtMemcpy"), calls(*ALLOCATIONS)) == (before[0] + 2, before[1])
    exact = np.fft.ifft(np.fft.fft(echoes) * integers(4, 300, seed=1))
    np.testing.assert_allclose(profile, exact, atol=1e-4)


@in_new_process()
def test_plans_and_tables_of_transforms_are_bounded():
    x = acl.asarray(integers(3, 8))
    results = [acl.ifft(x, n) for n in range(1, 100)]
    assert live("fft plan") == 16
    for n, result in enumerate(results, 1):
        np.testing.assert_allclose(acl.asnumpy(result), np.fft.ifft(integers(3, 8), n), atol=1e-5)
    del results, result, x
    acl.Device().free_unused_memory()
    assert live("allocation") == live("fft plan") == 0


@in_new_process()
def test_threads_that_retire_each_others_plans():
    def work(first):
        x = integers(2, 8, seed=first)
        return all(
            np.allclose(acl.fft(x, n), np.fft.fft(x, n), atol=1e-4) for n in range(first, 90)
        )

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(1, 13)))


@in_new_process()
def test_gemv_on_fewer_vector_cores():
    a = integers(200, 3, 3)
    for cores in (39, 20, 16, 9):
        os.environ["DOUBLE_VECTOR_CORES"] = str(cores)
        for count in (1, cores, cores + 1, 41, 65, 200):
            assert np.array_equal(
                acl.gemv_batched(a[:count], a[:count, 0]), (a @ a.swapaxes(-1, -2))[:count, :, 0]
            )
    os.environ["DOUBLE_VECTOR_CORES"] = "8"
    assert np.array_equal(acl.gemv_batched(a[:8], a[:8, 0]), (a @ a.swapaxes(-1, -2))[:8, :, 0])
    with pytest.raises(ValueError, match=r"200 needs more cores.*sipblas\.gemv_batched can"):
        acl.gemv_batched(a, a[:, 0])


@in_new_process()
def test_colwise_mul_on_fewer_cube_cores():
    a = integers(83, 3)
    for cores in (19, 10, 4):
        os.environ["DOUBLE_CUBE_CORES"] = str(cores)
        for rows in (a + cores, a[: 2 * cores + 1] - cores):
            assert np.array_equal(acl.colwise_mul(rows, rows[:, 0]), rows * rows[:, :1])
    os.environ["DOUBLE_CUBE_CORES"] = "3"
    with pytest.raises(ValueError, match=r"83 needs more cores.*sipblas\.colwise_mul can"):
        acl.colwise_mul(a, a[:, 0])
    os.environ["DOUBLE_VECTOR_CORES"] = "6"
    assert np.array_equal(acl.colwise_mul(a, a[:, 0]), a * a[:, :1])


@in_new_process()
def test_the_workspace_and_the_pieces_of_gemm_follow_the_cube_cores():
    a, b = integers(241, 1, 32), integers(241, 32, 32)
    for cores in (1, 4, 24):
        os.environ["DOUBLE_CUBE_CORES"] = str(cores)
        assert np.array_equal(acl.gemm_batched(a, b), a @ b)


@pytest.mark.parametrize("name", ["fft", "rfft", "irfft", "fft2"])
@in_new_process()
def test_a_failed_launch_of_a_transform_is_raised_and_an_earlier_failure_is_not(name):
    x = integers(32, 32).real
    fail("launch", 207001)
    with pytest.raises(MemoryError, match="injected"):
        getattr(acl, name)(x)
    fail("aclrtGetMemInfo", 507899)
    with pytest.raises(acl.AclError):
        acl.Device().memory_info()
    np.testing.assert_allclose(getattr(acl, name)(x), getattr(np.fft, name)(x), atol=1e-3)


@in_new_process()
def test_streams_plans_and_events_do_not_pile_up():
    a = acl.asarray(integers(2, 2))
    for _ in range(300):
        for stream in [acl.Stream() for _ in range(20)]:
            with stream:
                acl.gemm_batched(a, a)
                stream.record()
        del stream
    assert (live("stream"), live("plan")) == (21, 20)
    assert live("event") <= 4096


@in_new_process(DOUBLE_MEMORY=str(2**20))
def test_the_pool_gives_way_when_memory_is_short():
    x = acl.asarray(integers(40000))
    acl.mul(x, x)
    large = acl.empty(80000)
    with pytest.raises(
        MemoryError, match=r"aclrtMalloc failed with 207001 .*out of device"
    ) as caught:
        acl.empty(40000)
    assert isinstance(caught.value, acl.AclError)
    del large, x
    acl.Device().free_unused_memory()
    assert acl.Device().memory_info() == (2**20, 2**20)


@in_new_process(DOUBLE_MEMORY=str(2**22))
def test_no_plan_is_made_without_room_for_it():
    a, x, out = acl.asarray(integers(2, 2)), acl.asarray(integers(2)), acl.empty(2)
    filler = [acl.empty(2**bit, np.int8) for bit in range(12, 22)]
    with pytest.raises(MemoryError):
        acl.gemv_batched(a, x, out=out)
    del filler
    assert np.array_equal(
        acl.asnumpy(acl.gemv_batched(a, x, out=out)), integers(2, 2) @ integers(2)
    )


@in_new_process()
def test_two_threads_that_wait_for_a_fault_both_get_it():
    x = acl.asarray(integers(5))
    lost = acl.mul(x, x)
    fail("kernel", 507035)
    runtime().double_set_gate(1)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(acl.asnumpy, lost)
        while not runtime().double_is_waiting():
            time.sleep(0.001)
        second = pool.submit(acl.asnumpy, lost)
        wait([second], timeout=0.2)
        runtime().double_set_gate(0)
    assert [first.exception().code, second.exception().code] == [507035, 507035]


@in_new_process()
def test_another_librarys_wait_does_not_take_our_fault():
    x = acl.asarray(integers(5))
    lost = acl.mul(x, x)
    fail("kernel", 507035)
    assert runtime().aclrtSynchronizeDevice() == 0
    with pytest.raises(acl.AclError, match="507035"):
        acl.asnumpy(lost)


@in_new_process()
def test_an_error_has_the_call_the_code_its_name_and_the_message():
    fail("aclrtCreateStream", 207008)
    with pytest.raises(acl.AclError) as caught:
        acl.Stream()
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.call, error.code) == ("aclrtCreateStream", 207008)
    assert str(error) == (
        "aclrtCreateStream failed with 207008 (ACL_ERROR_RT_NO_STREAM_RESOURCE): "
        "an injected failure"
    )
    fail("asdBlasMakeCgemmBatchedPlan", -1)
    with pytest.raises(acl.AclError, match="asdBlasMakeCgemmBatchedPlan failed: an injected exc"):
        acl.gemm_batched(integers(2, 2), integers(2, 2))


@pytest.mark.parametrize("noticed_by", ["array", "stream", "timing", "device"])
@in_new_process()
def test_a_kernel_fault_spoils_what_depends_on_it(noticed_by):
    x = acl.asarray(integers(5))
    with acl.Stream() as stream:
        lost = acl.mul(x, x)
    derived = acl.mul(lost, x)
    fail("kernel", 507015)
    start = stream.record()
    start.synchronize()
    notice = {
        "array": lambda: acl.asnumpy(derived),
        "stream": stream.synchronize,
        "timing": lambda: start.elapsed_time(start),
        "device": acl.Device().synchronize,
    }[noticed_by]
    with pytest.raises(acl.AclError, match="AICORE_EXCEPTION"):
        notice()
    for array in [lost, derived, acl.mul(lost, x)]:
        with pytest.raises(acl.AclError, match=r"507015.*its values are lost"):
            acl.asnumpy(array)
    assert np.array_equal(acl.asnumpy(acl.mul(x, x, out=lost)), integers(5) ** 2)


def use_everything():
    hosts = integers(3, 2, 2), integers(3, 2)
    a, x = map(acl.asarray, hosts)
    with acl.Stream() as stream:
        start = stream.record()
        result = chain(a, x)
        end = stream.record()
    assert np.array_equal(acl.asnumpy(acl.mul(result, x)), chain_exactly(*hosts) * hosts[1])
    end.synchronize()
    assert start.elapsed_time(end) > 0
    half = hosts[0].astype(complex32)
    assert np.array_equal(acl.gemm_batched(half, half).astype("F"), hosts[0] @ hosts[0])
    assert np.array_equal(acl.gemv_batched(half[..., :0], half[:, 0, :0]).astype("F"), 0 * hosts[1])
    assert acl.gemv_batched(half, half[:, 0]).shape == (3, 2)
    del start, end
    acl.Device().free_unused_memory()
    acl.Device().memory_info()


def use_signals():
    from examples.ascend import compress

    x = integers(2, 3)
    np.testing.assert_allclose(compress(x, acl.asarray(np.ones_like(x))), x, atol=1e-5)
    filtered = acl.convolve(acl.fft2(acl.asarray(x), (2, 4)), [2], axis=0)
    np.testing.assert_allclose(acl.asnumpy(filtered), 2 * np.fft.fft2(x, (2, 4), (0, 1)), atol=1e-5)
    np.testing.assert_allclose(acl.irfft(acl.rfft(x.real), 3), x.real, atol=1e-5)
    assert acl.gemm_batched(x[:1, :1], x[:1, :1]) == x[0, 0] ** 2


def survives_a_failure(program, skip, status):
    """Whether the program made so many calls. Each run is a child with a runtime of its own."""
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert code in (0, 3), f"after failing call {skip} with {status}"
        return code == 0
    try:
        fail("", status, skip)
        with suppress(acl.AclError):
            program()
        reached = calls("") > skip
        fail("", 0)
        program()
        atexit._run_exitfuncs()
        runtime().double_check_leaks()
        os._exit(0 if reached else 3)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


@pytest.mark.parametrize(
    ("program", "generation", "status"),
    [
        *(
            ("use_everything", *each)
            for each in [("older", 507000), ("later", 207001), ("older", -1)]
        ),
        *(("use_signals", "older", status) for status in (207001, -1)),
    ],
)
@in_new_process()
def test_whichever_call_fails_nothing_leaks_and_the_next_try_works(program, generation, status):
    os.environ["DOUBLE_GENERATION"] = generation
    warnings.simplefilter("ignore", DeprecationWarning)
    _context.MOST_TRANSFORMS = 3
    skip = 0
    while survives_a_failure(globals()[program], skip, status):
        skip += 1
    assert skip > 200
