"""frames.py [bad]: launches from a function, a thread and a generator. It needs driver.py as an installed package."""

import sys
import threading

import driver

SPARE = int("bad" in sys.argv)


def make_table():
    return driver.integers(8)  # MAKE


def zähle(table):
    driver.fill(table, 8 + SPARE)  # IN-FUNCTION


def steps(values):
    yield driver.fill(values, 16 + SPARE)  # IN-GENERATOR


def in_thread(values):
    list(steps(values))  # IN-THREAD
    driver.synchronize()


def main():
    table = make_table()  # TABLE
    for _ in range(100):  # The interpreter specializes the calls on the way.
        zähle(table)  # CALL
    driver.synchronize()

    first, second = driver.integers(4), driver.integers(16)  # PAIR
    thread = threading.Thread(target=in_thread, args=(second,))
    thread.start()
    thread.join()

    stale = driver.integers(32)
    driver.free(stale if SPARE else first)  # FREE
    driver.fill(stale, 32)  # AFTER-FREE
    driver.synchronize()
    print("ok")


main()  # MAIN
