"""Fails the test that has caused a finding, with the report as its output. `-p no:cuvet` turns that off."""

import ctypes
import functools
from collections.abc import Generator
from types import ModuleType
from typing import TYPE_CHECKING

from .. import native

if TYPE_CHECKING:
    import pytest
    from pluggy import Result


def take_findings() -> tuple[str, bool]:
    """Waits for the device. Gives the text of what has occurred since the last call, and whether that fails the run."""
    fails = ctypes.c_bool()
    text: bytes = native.take_findings(ctypes.byref(fails))
    return text.decode(errors="replace").rstrip(), fails.value


def add_to_report(report: "pytest.TestReport", text: str, fails: bool) -> None:
    if not fails or report.failed:
        report.sections.append(("cuvet", text))
        return
    report.outcome = "failed"
    report.longrepr = text
    vars(report).pop("wasxfail", None)


def make_plugin(module: ModuleType) -> object:
    class Plugin:
        @module.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_runtest_protocol(self) -> Generator[None, object, None]:
            take_findings()  # what happened before, as while collecting, is not this test's
            yield

        # The outermost wrapper, so that it sees what `xfail` has made of the report.
        @module.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_runtest_makereport(self) -> Generator[None, "Result[pytest.TestReport]", None]:
            text, fails = take_findings()
            outcome = yield
            if text and outcome.excinfo is None:
                add_to_report(outcome.get_result(), text, fails)

    return Plugin()


def install(module: ModuleType) -> None:
    """`module` is the one that defines pytest's manager of plug-ins."""
    get_config = module.get_config

    @functools.wraps(get_config)
    def get_config_with_plugin(*arguments: object, **keywords: object) -> object:
        config = get_config(*arguments, **keywords)
        config.pluginmanager.register(make_plugin(module), "cuvet")
        return config

    vars(module)["get_config"] = get_config_with_plugin
