"""Tests for `cuvet pytest` to run. None waits for its kernel, and only some make a mistake."""

import driver
import pytest


@pytest.mark.parametrize("count", [8, 9, 7, 10])
def test_fill(count):
    values = driver.integers(8)
    driver.fill(values, count)  # FILL


@pytest.fixture
def spoiled():
    values = driver.integers(2)
    driver.fill(values, 3)


def test_fixture(spoiled):
    pass


def test_fails_too():
    values = driver.integers(4)
    driver.fill(values, 5)
    raise ValueError("its own failure")


def test_innocent():
    pass
