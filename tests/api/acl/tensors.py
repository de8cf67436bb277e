"""A round trip through the real torch_npu, for `make test-npu`."""

import pytest

from sipblas import acl

pytest.importorskip("torch_npu")


def test_a_round_trip_shares_memory_and_keeps_the_order(torch):
    a = torch.randn(64, 256, dtype=torch.complex64)
    x = a.npu() * 2
    assert torch.from_dlpack(acl.from_dlpack(x)).data_ptr() == x.data_ptr()
    spectrum = acl.fft(x)
    x.zero_()
    torch.testing.assert_close(spectrum.cpu(), torch.fft.fft(2 * a), atol=1e-2, rtol=1e-3)
    with pytest.raises(BufferError, match="contiguous"):
        acl.from_dlpack(x.T)
