import pytest

from tests.support.ranks import assert_ranks_pass, needs_mpi


@needs_mpi
@pytest.mark.parametrize(("ranks", "checks"), [(2, "shards failures"), (3, "shards failures")])
def test_real_ranks(ranks, checks):
    assert_ranks_pass(ranks, "tests.api.opm.mpi_ranks", checks)
