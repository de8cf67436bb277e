"""Finding the libraries, living beside torch_npu, threads, fork and exit."""

import ctypes
import faulthandler
import os
import re
import shutil
import signal
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sipblas import acl
from sipblas.acl import _libraries
from tests.api.acl.support import calls, fail, in_new_process, integers, live, runtime
from tests.support import run_python

REPORT = "import runpy; runpy.run_module('sipblas')"
SQUARE = "from sipblas import acl; print(acl.gemm_batched(*[acl.asnumpy([[3]]).astype('F')] * 2))"


@pytest.fixture
def without_cann():
    if "npu:       none" not in run_python(REPORT).stdout:
        pytest.skip("this machine has an NPU")


@pytest.mark.usefixtures("without_cann")
def test_without_cann_every_call_says_what_to_source():
    assert (acl.is_available(), acl.device_count()) == (False, 0)
    x = integers(2, 2)
    for call in [
        *(acl.Device, acl.Stream, acl.Event),
        *(lambda f=f: f(x) for f in (acl.asarray, acl.asnumpy, acl.fft)),
        *(
            lambda f=f: f(x, x)
            for f in (acl.mul, acl.colwise_mul, acl.gemm_batched, acl.gemv_batched)
        ),
        lambda: acl.empty(3),
    ]:
        with pytest.raises(
            acl.AclError, match=r"(?s)cannot be loaded.*cann/set_env.*asdsip/set_env"
        ):
            call()


@pytest.mark.usefixtures("without_cann")
def test_without_cann_the_report_and_the_example_say_why():
    assert "none, because libacl_rt.so cannot be loaded" in run_python(REPORT).stdout
    done = run_python("import runpy; runpy.run_path('examples/ascend.py', None, '__main__')", False)
    assert done.returncode == 1
    assert "set_env.sh" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.usefixtures("without_cann")
@pytest.mark.parametrize("cann", ["cann", "cann-8"])
def test_the_libraries_are_found_by_the_vendors_variables(libraries, cann):
    homes = {"ASCEND_HOME_PATH": str(libraries / cann), "ASDSIP_HOME_PATH": str(libraries / "sip")}
    assert run_python(SQUARE, **homes).stdout == "[[9.+0.j]]\n"
    report = run_python(REPORT, ASCEND_HOME_PATH=homes["ASCEND_HOME_PATH"]).stdout
    assert "none, because libasdsip.so cannot be loaded" in report


@pytest.mark.usefixtures("with_double")
def test_the_report_counts_the_devices():
    assert "npu:       2 x Ascend910B4\n" in run_python(REPORT).stdout
    assert "sees no device" in run_python(REPORT, DOUBLE_DEVICES="0").stdout


@in_new_process(ASCEND_HOME_PATH=None)
def test_libraries_that_load_without_their_home_are_not_enough():
    assert not acl.is_available()
    with pytest.raises(acl.AclError, match=r"(?s)ASCEND_HOME_PATH is not set.*set_env\.sh"):
        acl.mul(integers(2), integers(2))


@in_new_process()
def test_transforms_keep_to_one_device():
    with acl.Device(1):
        assert np.allclose(acl.fft(integers(2)), np.fft.fft(integers(2)))
    with pytest.raises(ValueError, match=r"one device of a process.*sipblas\.fft\.fft can"):
        acl.fft(integers(4))


@pytest.mark.parametrize("chip", ["Ascend910B", "Ascend310P3", "Ascend950PR_9599"])
@in_new_process()
def test_a_chip_without_the_operator(chip):
    os.environ["DOUBLE_CHIP"] = chip
    x = integers(2, 2)
    lacking = ["colwise_mul", "gemm_batched", "gemv_batched", "convolve"]
    lacking += ["mul", "fft"] * ("950" not in chip)
    for name in lacking:
        with pytest.raises(
            acl.AclError, match=rf"no {name} for the {chip}; sipblas\S*\.{name} can"
        ):
            getattr(acl, name)(x, x)
    assert np.array_equal(acl.asnumpy(acl.asarray(x)), x)


@pytest.mark.parametrize(
    ("chip", "release", "says", "needed"),
    [
        ("Ascend910B1", "8.5.0", "8.5.0", "9.0"),
        ("Ascend910B1", "8.5.0", None, "9.0"),
        ("Ascend910B1", "9.0.0", "9.0.0", None),
        ("Ascend910B1", "9.1.0-beta.1", "9.1.0", None),
        ("Ascend950PR_9599", "9.0.0", "9.0.0", "9.1"),
        ("Ascend950PR_9599", "9.1.0-beta.1", "9.1.0", "9.1"),
    ],
)
def test_no_transform_runs_on_a_sip_that_would_overrun_its_workspace(
    with_double, libraries, monkeypatch, tmp_path, chip, release, says, needed
):
    # The variable still names a later SiP, but the loader finds this one first.
    shutil.copytree(libraries / "sip-early/lib", tmp_path / "lib")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "lib"), ":")
    if says:
        (tmp_path / "version.info").write_text(f"    Ascend-cann-asdsip : {says}\n")
    code = """
        import numpy
        from sipblas import acl
        print(acl.fft2(numpy.ones((48, 1200), "F"))[0, 0].real)
    """
    done = run_python(code, not needed, DOUBLE_CHIP=chip, DOUBLE_SIP=release)
    assert done.stdout == ("" if needed else "57600.0\n")
    assert re.search(f"AclError.*needs SiP {needed} or.*fft2 can" if needed else "^$", done.stderr)


@in_new_process()
def test_another_user_of_the_runtime_is_undisturbed():
    import atexit

    other, device = runtime(), ctypes.c_int()
    assert other.aclInit(None) == other.aclrtSetDevice(1) == 0
    # These run after sipblas's own shutdown. The double punishes them if it took their references.
    atexit.register(other.aclFinalize)
    atexit.register(other.aclrtResetDevice, 1)
    x = integers(4, 4)
    assert np.array_equal(acl.gemm_batched(x, x), x @ x)
    assert other.aclrtGetDevice(ctypes.byref(device)) == 0
    assert device.value == 1


@in_new_process()
def test_a_wait_lets_other_threads_queue_work():
    x = acl.asarray(integers(5))
    runtime().double_set_gate(1)
    waiter = threading.Thread(target=acl.Stream().synchronize)
    waiter.start()
    while not runtime().double_is_waiting():
        time.sleep(0.001)
    product = acl.mul(x, x)
    runtime().double_set_gate(0)
    waiter.join()
    assert np.array_equal(acl.asnumpy(product), integers(5) ** 2)


def signal_the_next_wait(*numbers):
    def send():
        while not runtime().double_is_waiting():
            time.sleep(0.001)
        for number in numbers:
            signal.pthread_kill(threading.main_thread().ident, number)
        runtime().double_set_gate(0)

    runtime().double_set_gate(1)
    threading.Thread(target=send).start()


@in_new_process()
def test_handlers_run_after_a_wait_and_may_use_the_device():
    x, saved = acl.asarray(integers(5)), []
    product = acl.mul(x, x)

    def save(*_):
        saved.append(acl.asnumpy(product))

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, save)
    signal_the_next_wait(signal.SIGINT, signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt):
        acl.Device().synchronize()
    assert np.array_equal(saved, [integers(5) ** 2])
    assert signal.getsignal(signal.SIGTERM) is save
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@in_new_process()
def test_ctrl_c_during_a_wait_loses_no_fault():
    x = acl.asarray(integers(5))
    product = acl.mul(x, x)
    fail("kernel", 507015)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # CANN too puts a C handler in front of Python's, and passes the signal on.
    faulthandler.register(signal.SIGINT, chain=True)
    signal_the_next_wait(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        acl.Device().synchronize()
    with pytest.raises(acl.AclError, match="values are lost"):
        acl.asnumpy(product)


@in_new_process()
def test_a_child_of_another_thread_gets_the_handlers_back():
    def fork():
        if child := os.fork():
            return os.waitpid(child, 0)[1]
        os._exit(signal.getsignal(signal.SIGTERM) is not print)

    warnings.simplefilter("ignore", DeprecationWarning)
    signal.signal(signal.SIGTERM, print)
    with ThreadPoolExecutor() as pool, acl.Device()._context.entered():
        assert signal.getsignal(signal.SIGTERM) is not print
        assert pool.submit(fork).result() == 0


@in_new_process()
def test_handlers_that_others_install_are_left_alone():
    context = acl.Device()._context
    signal.signal(signal.SIGTERM, print), signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
    faulthandler.register(signal.SIGUSR1)
    with context.entered():
        signal.raise_signal(signal.SIGUSR1)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.raise_signal(signal.SIGUSR1)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_IGN


@in_new_process()
def test_a_handler_installed_during_a_step_may_call_the_one_before():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with acl.Device()._context.entered():
        before = signal.signal(signal.SIGINT, lambda *given: before(*given))
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@in_new_process()
def test_a_generator_that_leaves_its_block_ends_only_its_own_choice():
    def load():
        with acl.Device(0):
            yield

    next(loader := load())
    with acl.Device(1):
        loader.close()
        assert acl.Device().index == 1
    assert acl.Device().index == 0


@in_new_process()
def test_a_finalizer_during_the_start_does_not_hang():
    load, answers = _libraries.load, []
    _libraries.load = lambda: (answers.append(acl.is_available()), load())
    assert acl.is_available() and answers == [False]


@in_new_process()
def test_a_finalizer_within_a_call_gets_a_clear_error():
    x = acl.asarray(integers(5))
    with x._context.entered(), pytest.raises(acl.AclError, match="finalizer"):
        acl.asnumpy(x)
    assert np.array_equal(acl.asnumpy(x), integers(5))


@in_new_process()
def test_a_forked_child_gets_a_clear_error():
    x, stream = acl.asarray(integers(5)), acl.Stream()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child:
        assert os.waitpid(child, 0)[1] == 0
        assert np.array_equal(acl.asnumpy(x), integers(5))
        return
    assert not acl.is_available()
    for call in [lambda: acl.mul(x, x), lambda: acl.asnumpy(x), stream.synchronize, acl.Event]:
        with pytest.raises(acl.AclError, match=r'forked.*"spawn"'):
            call()


@pytest.mark.parametrize("generation", ["older", "later"])
@in_new_process()
def test_exit_with_work_queued_and_objects_alive(generation):
    os.environ["DOUBLE_GENERATION"] = generation
    global survivors
    survivors = []
    for index in range(2):
        with acl.Device(index), acl.Stream() as stream:
            a = acl.asarray(integers(3, 4, 4))
            survivors += [stream, acl.gemm_batched(a, a), stream.record()]
    assert (calls("kernel"), live("plan")) == (0, 2)


@pytest.mark.usefixtures("with_double")
def test_a_call_after_the_shutdown_is_an_error():
    code = """
        import atexit
        from sipblas import acl
        atexit.register(lambda: acl.asnumpy(x))
        x = acl.empty(3)
    """
    assert "has been shut down" in run_python(code).stderr
