import os

import pytest
from harness import Project, gpu_missing, needs_gpu


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """So that `-m gpu` runs what CI cannot."""
    for item in items:
        on_cuda = hasattr(item, "callspec") and item.callspec.params.get("backend") == "cuda"
        if on_cuda or any(mark is needs_gpu.mark for mark in item.iter_markers()):
            item.add_marker("gpu")


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """A fresh cache for each test run, which its parallel workers share."""
    # Tests start hundreds of processes, and each would compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Nor should each of them start threads that spin while they wait for work.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    base = tmp_path_factory.getbasetemp()
    os.environ["GOLDENKIT_CACHE"] = os.environ.get("GOLDENKIT_TEST_CACHE") or str(
        (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    )


@pytest.fixture(scope="session", params=["sim", "cuda"])
def backend(request):
    if request.param == "cuda" and gpu_missing():
        pytest.skip(gpu_missing())
    return request.param


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
