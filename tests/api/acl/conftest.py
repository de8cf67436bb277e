import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    """The folder in which the double is built."""
    out, source = tmp_path_factory.mktemp("double"), Path(__file__).with_name("double")
    subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", source, f"OUT={out}"], check=True)
    return out


@pytest.fixture
def with_double(libraries, monkeypatch):
    """New processes find the double as they would CANN, after both set_env.sh."""
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{libraries}/cann/lib64:{libraries}/sip/lib", ":")
    monkeypatch.setenv("ASCEND_HOME_PATH", f"{libraries}/cann")
    monkeypatch.setenv("ASDSIP_HOME_PATH", f"{libraries}/sip")
