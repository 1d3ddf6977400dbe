import pytest


@pytest.fixture(scope="session")
def backend():
    """Has the tests that this folder imports from the others run on cpu."""
    return "cpu"
