import math
import random
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import sipblas
from sipblas._blocks.attention._heads import use_kernels
from tests.support import EMULATED, HAS_HALVES, engines

KERNELS = Path(__file__).with_name("kernels")
EXAMPLES = 300

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40 if EMULATED else EXAMPLES,
    suppress_health_check=list(HealthCheck),
)
# For a long search: pytest --hypothesis-profile=long --hypothesis-seed=N
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=2500
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--amx-model", action="store_true", help="run the AMX engine on a model of the tiles"
    )
    parser.addoption(
        "--sample", type=int, default=1, metavar="N", help="run one in N of each test's cases"
    )
    parser.addoption(
        "--sample-seed", default="0", help="any text: picks the sample, and seeds Hypothesis in it"
    )


# Before Hypothesis's plugin, which reads the seed.
@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    options = config.option
    if options.sample < 1:
        raise pytest.UsageError(f"--sample must be positive, got {options.sample}")
    if options.sample > 1:
        examples = min(settings().max_examples, math.ceil(EXAMPLES / options.sample))
        settings.register_profile("sample", settings(), derandomize=False, max_examples=examples)
        settings.load_profile("sample")
        options.hypothesis_seed = options.hypothesis_seed or options.sample_seed


# Unlike pytest_report_header, this also shows under -q.
def pytest_report_collectionfinish(config):
    options = config.option
    if options.sample == 1:
        return []
    return [f"to repeat: --sample={options.sample} --sample-seed={options.sample_seed}"]


@pytest.hookimpl(trylast=True)
def pytest_itemcollected(item):
    # A drawn result may be one tiny number. Tests with chosen inputs check this warning.
    if hypothesis.is_hypothesis_test(getattr(item, "obj", None)):
        item.add_marker(pytest.mark.filterwarnings("ignore:underflow.*the whole result is"))


def pytest_collection_modifyitems(config, items):
    n, tests, kept = config.option.sample, defaultdict(list), set()
    if n == 1:
        return
    for item in items:
        tests[item.nodeid.partition("[")[0]].append(item)
    for name, cases in tests.items():
        # With a generator for each test, its file alone gives the same sample as the whole suite.
        rng = random.Random(f"{config.option.sample_seed} {name}")
        # Every n-th case in order could have the same value of some parameter.
        rng.shuffle(cases)
        share = cases[rng.randrange(n) :: n]
        # No other run stands in for this one's machine code, so each kernel test keeps a case.
        if not share and cases[0].path.is_relative_to(KERNELS):
            share = cases[:1]
        kept.update(share)
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def _skipped_if_it_needs_halves(report):
    if report.failed and not HAS_HALVES and "which needs an upgrade" in str(report.longrepr):
        report.outcome, report.longrepr = "skipped", (__file__, 0, "needs the half complex types")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skipped_if_it_needs_halves((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.path.name == "test_old_numpy.py" else _skipped_if_it_needs_halves(report)


@pytest.fixture(scope="session", autouse=True)
def amx_model(request, tmp_path_factory):
    with ExitStack() as stack:
        if request.config.option.amx_model:
            library = engines.compiled(engines.AMX_MODEL, tmp_path_factory.mktemp("amx"))
            stack.enter_context(engines.engines_of(library, "amx"))
            stack.enter_context(engines.engines_of(library, "amx_attention", use_kernels))
        yield


@pytest.fixture(autouse=True)
def new_scratch():
    """An earlier test's larger scratch would hide an overrun from the sanitizers."""
    sipblas.release_scratch()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")
