"""Random kernels have a data race exactly when a plain happens-before oracle, with a vector clock a thread, says so."""

import random
from collections import defaultdict

import pytest
from harness import DEBUG, build, run

LOAD, STORE, ATOMIC, STORE_BYTE, SYNC_THREADS, SYNC_WARP = range(6)
WORDS, BLOCKS, THREADS = 256, 2, 64
ALL = 0xFFFFFFFF


def random_step(rng):
    kind = rng.choice([LOAD, LOAD, LOAD, STORE, STORE, ATOMIC, STORE_BYTE, SYNC_THREADS, SYNC_WARP, SYNC_WARP])
    lanes = rng.choice([ALL, ALL, 0xFFFF, 0xFFFF0000, 0x55555555, 1 << rng.randrange(32), rng.randrange(1, ALL)])
    warps = rng.choice([15, 15, 3, 1, 2, rng.randrange(1, 16)])
    offset = rng.choice([0, 0, 1, 16, 32, rng.randrange(WORDS)])
    return kind, lanes, warps, rng.choice([1, 1, 1, 2, 0, 3, 255]), offset, rng.choice([128, 128, 128, 64, 0])


def has_race(program, shared):
    threads = range(BLOCKS * THREADS)
    clocks = [{thread: 1} for thread in threads]
    history = defaultdict(list)

    def synchronize(group):
        merged = {}
        for clock in (clocks[thread] for thread in group):
            merged |= {other: time for other, time in clock.items() if time > merged.get(other, 0)}
        for thread in group:
            clocks[thread] = merged | {thread: merged[thread] + 1}

    for kind, lanes, warps, factor, offset, block_factor in program:
        active = [thread for thread in threads if lanes >> thread % 32 & 1 and warps >> thread // 32 & 1]
        if kind == SYNC_THREADS:
            for block in range(BLOCKS):
                synchronize(threads[block * THREADS : (block + 1) * THREADS])
        elif kind == SYNC_WARP:
            for warp in range(len(threads) // 32):
                synchronize([thread for thread in active if thread // 32 == warp])
        for thread in active if kind < SYNC_THREADS else []:
            block = thread // THREADS
            index = (thread % THREADS * factor + offset + block * block_factor) % WORDS
            for byte in [index] if kind == STORE_BYTE else range(4 * index, 4 * index + 4):
                earlier = history[block if shared else 0, byte]
                for other, time, other_kind in earlier:
                    if time > clocks[thread].get(other, 0) and not (kind == other_kind and kind in (LOAD, ATOMIC)):
                        return True
                earlier.append((thread, clocks[thread][thread], kind))
    return False


def grow(rng, shared):
    """A long program without a race, and the last of its beginnings that one more step gave a race."""
    clean, racy = [], None
    for _ in range(14):
        longer = [*clean, random_step(rng)]
        if not has_race(longer, shared):
            clean = longer
        elif racy is None or not has_race(longer[-1:], shared):
            racy = longer
    return clean, racy


@pytest.mark.parametrize(("space", "tier"), [("shared", "optimized"), ("global", "optimized"), ("global", "quick")])
def test_findings_agree_with_the_oracle(space, tier):
    interpreter = build("races/interpreter.cu", flags=DEBUG)
    rng = random.Random(space + tier)
    programs = [grow(rng, space == "shared") for _ in range(20)]

    def check(*some):
        lines = "".join(" ".join(str(number) for step in program for number in step) + "\n" for program in some)
        return run(interpreter, space, stdin=lines, options=["--threads", 2], env={"CUVET_JIT_TIER": tier})

    check(*(clean for clean, _ in programs if clean)).assert_clean()
    racy = [program for _, program in programs if program]
    assert len(racy) > 12
    for program in racy:
        assert set(check(program).kinds) == {"data-race"}, program
