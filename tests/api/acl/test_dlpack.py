"""Memory that is shared with torch_npu. NumPy's and PyTorch's DLPack code reads the capsules."""

import atexit
import ctypes
import gc
import os
import signal
import sys
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sipblas
from sipblas import acl
from sipblas.acl import _binding
from tests.api.acl.support import calls, fail, in_new_process, integers, live
from tests.support import needs_halves

torch = pytest.importorskip("torch")
from tests.api.acl import torch_npu_double as other  # noqa: E402

COPIES = "aclrtMemcpy", "aclrtMemcpyAsync"


def address(array):
    return array._lease.buffer.address


@needs_halves
@in_new_process()
def test_capsules_describe_the_array_in_both_forms_and_both_directions():
    warnings.filterwarnings("ignore", "ComplexHalf")
    types = {
        name: name
        for name in ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float64"]
    }
    types |= {"bfloat16": sipblas.bfloat16, "complex32": sipblas.complex32, "complex64": "F"}
    for name, dtype in types.items():
        for shape, version in [((2, 1, 3), None), ((5,), (1, 1)), ((), (0, 8)), ((3, 0), (2, 0))]:
            array = acl.empty(shape, dtype)
            capsule = array.__dlpack__(max_version=version)
            assert ("versioned" in repr(capsule)) == (version in [(1, 1), (2, 0)])
            read = torch.from_dlpack(other.relabelled(capsule, other.CPU))
            assert (read.shape, read.dtype) == (shape, getattr(torch, name))
            assert read.is_contiguous() and read.data_ptr() == address(array) * bool(array.size)
            back = acl.from_dlpack(other.relabelled(other.to_dlpack(read), other.NPU))
            assert (back.shape, back.dtype, address(back)) == (shape, dtype, read.data_ptr())
    with acl.Device(1):
        assert acl.empty(1).__dlpack_device__() == (12, 1)
    with pytest.raises(BufferError, match="no type for bcomplex32"):
        acl.empty(1, sipblas.bcomplex32).__dlpack__()


@in_new_process()
def test_copies_and_other_devices_follow_the_protocol():
    array = acl.asarray(integers(4))
    copy = acl.from_dlpack(array.__dlpack__(copy=True))
    assert address(copy) != address(array) and np.array_equal(acl.asnumpy(copy), integers(4))
    assert np.array_equal(torch.from_dlpack(array.__dlpack__(dl_device=(1, 0))), integers(4))
    for options, is_copy in [({}, 0), ({"copy": True}, 1), ({"dl_device": (1, 0)}, 1)]:
        capsule = array.__dlpack__(max_version=(1, 0), **options)
        flags = ctypes.c_uint64.from_address(other.pointer_of(capsule, b"dltensor_versioned") + 24)
        assert flags.value == is_copy << 1
    empty = acl.empty((0, 3)).__dlpack__(dl_device=(1, 0))
    assert ctypes.c_void_p.from_address(other.pointer_of(empty, b"dltensor")).value is None
    for options in [{"dl_device": (1, 0), "copy": False}, {"dl_device": (12, 1)}]:
        with pytest.raises(BufferError, match="the array is on"):
            array.__dlpack__(**options)
    acl.from_dlpack(capsule := array.__dlpack__())
    for x, error, text in [
        (capsule, TypeError, "unused"),
        (3, TypeError, "__dlpack__"),
        (np.ones(2), BufferError, "must be on an NPU"),
    ]:
        with pytest.raises(error, match=text):
            acl.from_dlpack(x)


@in_new_process()
def test_memory_lives_as_long_as_a_capsule_or_its_consumer_and_no_longer():
    for version in None, (1, 0):
        for is_consumed in False, True:
            array = acl.empty(4)
            holder, alive = array.__dlpack__(max_version=version), weakref.ref(array)
            holder = torch.from_dlpack(other.relabelled(holder, 1)) if is_consumed else holder
            del array
            assert alive()
            del holder
            assert not alive()
    array, producer = acl.asarray(integers(4)), np.zeros(4, "F")
    taken = acl.from_dlpack(other.relabelled(producer.__dlpack__(), other.NPU, address(array)))
    alive = weakref.ref(producer)
    del producer
    assert alive() is not None
    assert np.array_equal(acl.asnumpy(acl.mul(taken, taken)), integers(4) ** 2)
    del taken
    gc.collect()
    assert alive() is None


@in_new_process()
def test_operators_take_tensors_without_a_copy_and_after_their_work():
    other.start()
    a = integers(3, 4, 4)
    x, before = other.npu(a), calls(*COPIES)
    assert address(acl.asarray(x)) == x.address
    product = acl.gemm_batched(x, b=acl.from_dlpack(x))
    assert calls(*COPIES) == before and isinstance(product, other.Tensor)
    # PyTorch may overwrite an operand as soon as the call has returned.
    other.zero_(x)
    assert np.array_equal(other.cpu(product), a @ a)
    assert not acl.asnumpy(x).any()
    x = other.npu(a)
    np.testing.assert_allclose(other.cpu(acl.fft(x, 5)), np.fft.fft(a, 5), atol=1e-4)
    assert np.array_equal(other.cpu(acl.convolve(x, [2])), 2 * a)
    version = x._version
    assert acl.mul(x, x, out=x) is x and x._version > version
    assert np.array_equal(other.cpu(x), a * a)


@in_new_process(DOUBLE_VERSION="9.0.0")
def test_a_tensor_may_be_aligned_less_than_a_queued_copy_must():
    other.start()
    a = integers(12)
    whole = other.npu(a)
    part = other.Tensor.at(whole.address + 32, torch.zeros(8, dtype=torch.complex64))
    acl.mul(part, part, out=part)
    assert np.array_equal(other.cpu(whole), np.r_[a[:4], a[4:] ** 2])


@in_new_process()
def test_memory_that_torch_lets_go_of_is_reused_only_after_its_work():
    other.start()
    clones, first = [], live("allocation")
    for k in range(20):
        x = acl.asarray(integers(8, seed=k))
        clones.append(other.clone(torch.utils.dlpack.from_dlpack(acl.mul(x, x))))
        acl.asarray(integers(8)), acl.asarray(integers(8))
    for k, clone in enumerate(clones):
        assert np.array_equal(other.cpu(clone), integers(8, seed=k) ** 2)
    assert live("allocation") - first - len(other.state.owned) <= 5
    # This one is still queued at exit.
    other.clone(torch.utils.dlpack.from_dlpack(x))


@in_new_process()
def test_a_wait_takes_back_only_what_was_let_go_before_it():
    other.start()
    native, x, clones = sys.modules["torch_npu"]._C, other.npu(integers(1000)), []
    torch.utils.dlpack.from_dlpack(acl.asarray(integers(8)))

    def take_back_share_and_let_go():
        native._npu_synchronize = other.synchronize
        acl.asnumpy(x)
        clones.append(other.clone(torch.utils.dlpack.from_dlpack(acl.asarray(integers(8) + 1))))
        acl.empty(5000)

    with ThreadPoolExecutor() as pool:
        native._npu_synchronize = lambda: pool.submit(take_back_share_and_let_go).result()
        acl.asnumpy(x)
    acl.asarray(integers(8))
    assert np.array_equal(other.cpu(clones[0]), integers(8) + 1)


@pytest.mark.parametrize("device", [0, 1])
@in_new_process()
def test_a_wait_for_torch_from_a_thread_with_another_context(device):
    other.start()
    x = other.npu(integers(8))
    _binding.set_device(device)
    context = _binding.create_context(device)
    product = acl.mul(x, x)
    assert _binding.current_context() == context
    acl.mul(x, x)
    acl.Device().free_unused_memory()
    assert _binding.current_context() == context
    _binding.destroy_context(context), _binding.reset_device(device)
    assert np.array_equal(other.cpu(product), integers(8) ** 2)


@in_new_process()
def test_ctrl_c_leaves_no_write_queued_on_a_tensor():
    other.start()
    x, out, launch = other.npu(integers(8)), other.npu(integers(8)), _binding.mul

    def interrupted(*arguments):
        launch(*arguments)
        signal.raise_signal(signal.SIGINT)

    def handler(*_):
        # Both libraries have been waited for, so no second interrupt can skip a wait.
        assert calls("aclrtSynchronizeStream") == before + 2
        raise KeyboardInterrupt

    before, _binding.mul = calls("aclrtSynchronizeStream"), interrupted
    signal.signal(signal.SIGINT, handler)
    with pytest.raises(KeyboardInterrupt):
        acl.mul(x, x, out=out)
    other.zero_(out)
    assert not other.cpu(out).any()


@in_new_process()
def test_work_on_shared_memory_is_awaited_though_a_finalizer_changes_the_stream():
    def load():
        with acl.Stream():
            yield

    other.start()
    x = other.npu(integers(8))
    next(loader := load())
    sys.modules["torch_npu"]._C._npu_synchronize = lambda: (other.synchronize(), loader.close())
    product = acl.mul(acl.from_dlpack(x), x)
    other.zero_(x)
    other.synchronize()
    assert np.array_equal(acl.asnumpy(product), integers(8) ** 2)


@pytest.mark.parametrize("is_imported_first", [False, True])
@in_new_process()
def test_the_runtime_ends_once_and_last_whoever_is_used_first(is_imported_first):
    global survivor
    if is_imported_first:
        other.be_imported()
    x = acl.asarray(integers(8))
    assert other.state.is_first == is_imported_first
    if not is_imported_first:
        other.start()
    survivor = torch.utils.dlpack.from_dlpack(x)
    other.clone(survivor)


@in_new_process(DOUBLE_MEMORY=str(2**20))
def test_a_shortage_takes_back_what_torch_has_let_go_of():
    other.start()
    torch.utils.dlpack.from_dlpack(acl.empty(80000))
    assert np.array_equal(acl.asnumpy(acl.asarray(integers(80000))), integers(80000))


@in_new_process()
def test_what_dlpack_would_misread_is_refused_by_name():
    other.start()
    plain, start = torch.zeros(4, 8, dtype=torch.complex64), other.npu(integers(4, 8)).address
    private = other.Tensor.at(start, plain)
    private.format = 29
    for x, cause in [
        (private, "private format"),
        (other.Tensor.at(start, plain.T), "contiguous"),
        (other.Tensor.at(start, plain.conj()), "lazy conjugate"),
        (other.Tensor.at(start, plain.conj().imag), "lazy negative"),
        (other.Tensor.at(0, plain), "no memory of its own"),
        (other.Tensor.at(start + 8, plain[0]), "aligned to 32 bytes"),
        (other.Tensor.at(start, plain.clone().requires_grad_()), "requires a gradient"),
    ]:
        with pytest.raises(BufferError, match=f"^y .*{cause}"):
            acl.mul(acl.empty((4, 8)), x)
    with pytest.raises(TypeError, match="must be a DeviceArray as x is"):
        acl.mul(other.Tensor.at(start, plain), integers(4, 8))


@in_new_process()
def test_a_spoilt_array_is_not_exported():
    x = acl.asarray(integers(4))
    fail("kernel", 507015)
    product = acl.mul(x, x)
    for _ in range(2):
        with pytest.raises(acl.AclError, match="507015"):
            product.__dlpack__()


@in_new_process()
def test_a_fault_that_an_export_meets_is_not_hidden_by_torch_npu():
    other.start()
    x = acl.asarray(integers(4))
    fail("kernel", 507015)
    acl.mul(x, x)
    with pytest.raises(acl.AclError, match="507015"):
        torch.utils.dlpack.from_dlpack(x)
    assert np.array_equal(other.cpu(torch.utils.dlpack.from_dlpack(x)), integers(4))


@in_new_process()
def test_a_failed_export_leaves_nothing_behind():
    other.start()
    gc.disable()
    x = acl.asarray(integers(4))
    for export in acl.DeviceArray.__dlpack__, torch.utils.dlpack.from_dlpack:
        fail("kernel", 507015)
        product = acl.mul(x, x)
        try:
            export(product)
            pytest.fail("a spoilt array was exported")
        except acl.AclError:
            acl.mul(x, x, out=product).__dlpack__()
        alive = weakref.ref(product)
        del product
        assert alive() is None


@pytest.mark.parametrize("known_by", ["initialized", "device", "pid"])
@in_new_process()
def test_a_child_forked_after_torch_npu_started_gets_a_clear_error(known_by):
    other.start()
    torch_npu = sys.modules["torch_npu"]
    torch_npu.npu.is_initialized = lambda: known_by == "initialized"
    torch_npu._C._npu_getLocalDevice = lambda: 0 if known_by == "device" else -1
    if known_by != "pid":
        torch_npu.npu._original_pid = False
    warnings.simplefilter("ignore", DeprecationWarning)
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    atexit._clear()
    with pytest.raises(acl.AclError, match=r'forked.*"spawn"'):
        acl.empty(1)


@in_new_process()
def test_a_failure_of_torch_npu_to_start_is_not_ours():
    other.be_imported()
    # It runs the program's deferred calls after it has started the runtime.
    sys.modules["torch_npu"].npu.init = lambda: (other.init(), 1 / 0)
    assert acl.is_available()


@in_new_process()
def test_a_fault_spoils_an_array_on_borrowed_memory():
    other.start()
    x, out = acl.asarray(integers(8)), acl.from_dlpack(other.npu(integers(8)))
    other.synchronize()
    fail("kernel", 507015)
    with pytest.raises(acl.AclError, match="507015"):
        acl.mul(x, x, out=out)
    with pytest.raises(acl.AclError, match="values are lost"):
        acl.asnumpy(out)
    assert np.array_equal(acl.asnumpy(acl.mul(x, x, out=out)), integers(8) ** 2)


@pytest.mark.parametrize("kind", ["tensor", "borrowed", "exported"])
@pytest.mark.parametrize("is_known", [False, True])
@in_new_process()
def test_spoilt_values_reach_no_shared_memory_in_silence(kind, is_known):
    other.start()
    x, stream, tensor = acl.asarray(integers(8)), acl.Stream(), other.npu(integers(8))
    out = {"tensor": tensor, "borrowed": acl.from_dlpack(tensor), "exported": acl.empty(8)}[kind]
    if kind == "exported":
        out.__dlpack__()
    other.synchronize()
    acl.Device().synchronize()
    fail("kernel", 507015)
    with stream:
        spoilt = acl.mul(x, x)
    if is_known:
        with pytest.raises(acl.AclError, match="507015"):
            stream.synchronize()
    with pytest.raises(acl.AclError, match="507015"):
        acl.mul(spoilt, x, out=out)
    if kind != "tensor":
        with pytest.raises(acl.AclError, match="values are lost"):
            acl.asnumpy(out)
