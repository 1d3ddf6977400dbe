import os

import pytest
from harness import Project, gpu_missing


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """A fresh cache for each test run, which its parallel workers share."""
    # Tests start hundreds of processes, and each would compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    base = tmp_path_factory.getbasetemp()
    os.environ["GOLDENKIT_CACHE"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda" and gpu_missing():
        pytest.skip(gpu_missing())
    return request.param


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
