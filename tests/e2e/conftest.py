"""Fixtures for the end-to-end tests: both devices, and golden files."""

import resource

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402


def pytest_configure():
    """Programs that overflow their stack count on the usual limit."""
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))


def pytest_addoption(parser):
    parser.addoption("--bless", action="store_true", help="rewrite the golden files; read the diff before keeping it")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not harness.has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """Runs a test on the CPU device, and again on a GPU if there is one."""
    return request.param


@pytest.fixture
def golden(request):
    """golden(path, text) asserts that the file holds the text, or under --bless makes it so."""

    def compare(path, text):
        if request.config.getoption("--bless"):
            path.write_text(text)
        assert text == path.read_text(), f"differs from {path.name}; `make bless` accepts the change"

    return compare
