"""Fixtures for the end-to-end tests: both devices, and golden files."""

import resource
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

import harness  # noqa: E402

# These read the files of a full build, which the bundle for a GPU machine lacks.
collect_ignore = ["test_functions.py", "test_toolkit_headers.py"] if harness.PREBUILT.exists() else []


class FailuresAtOnce:
    """Prints each failure when it happens, and at the end only their names."""

    def __init__(self, config):
        self.config = config

    def pytest_runtest_logreport(self, report):
        if report.failed:
            terminal = self.config.pluginmanager.get_plugin("terminalreporter")
            terminal.write_line("")
            terminal.write_sep("_", report.nodeid)
            terminal.write_line(report.longreprtext)
            terminal.flush()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self):
        self.config.option.tbstyle = "no"


def pytest_configure(config):
    if config.getoption("--failures-at-once") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(FailuresAtOnce(config))
    # Programs that overflow their stack count on the usual limit.
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))


def pytest_addoption(parser):
    parser.addoption("--bless", action="store_true", help="rewrite the golden files; read the diff before keeping it")
    parser.addoption("--failures-at-once", action="store_true", help="print each failure when it happens")


def pytest_collection_modifyitems(items):
    items[:] = [
        item for item in items if not (item.get_closest_marker("stand_in") and item.get_closest_marker("no_stand_in"))
    ]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not harness.PACKING and not harness.has_gpu():
        pytest.skip("needs an NVIDIA GPU")


GPUS = [
    pytest.param(harness.STAND_IN, id="stand_in", marks=pytest.mark.stand_in),
    pytest.param("gpu", marks=pytest.mark.gpu),
]


@pytest.fixture(params=["cpu", *GPUS])
def device(request):
    """Runs a test on the CPU device, on the stand-in for a GPU, and on a GPU if there is one."""
    return request.param


@pytest.fixture(params=GPUS)
def gpu(request):
    """Runs a test of the GPU back end on the stand-in, and on a GPU if there is one."""
    return request.param


@pytest.fixture
def public_folder():
    """A folder that any user can read, with a space in its name."""
    with tempfile.TemporaryDirectory(prefix="cuvet test ") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def golden(request):
    """golden(path, text) asserts that the file holds the text, or under --bless makes it so."""

    def compare(path, text):
        if request.config.getoption("--bless"):
            path.write_text(text)
        assert text == path.read_text(), f"differs from {path.name}; `make bless` accepts the change"

    return compare
