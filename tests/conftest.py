import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.support import EMULATED

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40 if EMULATED else 300,
    suppress_health_check=list(HealthCheck),
)
# For a long search: pytest --hypothesis-profile=long --hypothesis-seed=N
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=2500
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")
