"""Random kernels have a data race when a plain happens-before oracle, with a vector clock a thread, says so."""

import random
from collections import defaultdict
from typing import NamedTuple

import pytest
from harness import DEBUG, build, run

LOAD, STORE, ATOMIC, BLOCK_ATOMIC, STORE_BYTE, SYNC_THREADS, SYNC_WARP = range(7)
BLOCK_FENCE, FENCE, SIGNAL, RELEASE, WAIT, ACQUIRE, LOCK, UNLOCK = range(7, 15)
WORDS, BLOCKS, THREADS = 256, 2, 64
ALL = 0xFFFFFFFF
EVERYONE = range(BLOCKS * THREADS)
IN_BLOCK, ON_DEVICE = range(2)


class Step(NamedTuple):
    kind: int
    lanes: int
    warps: int
    factor: int = 0  # of a lock: the ticket
    offset: int = 0  # of a flag or lock: which one
    block_factor: int = 0


def joined(*clocks):
    merged = {}
    for clock in clocks:
        merged |= {thread: time for thread, time in clock.items() if time > merged.get(thread, 0)}
    return merged


class Oracle:
    """The PTX memory model; if `lenient`, with what docs/races.md says that cuvet pools for a warp or a block."""

    def __init__(self, shared, lenient):
        self.shared, self.lenient = shared, lenient
        self.clocks = [{thread: 1} for thread in EVERYONE]
        # Each by its holder and scope.
        self.released, self.seen, self.flags = defaultdict(dict), defaultdict(dict), defaultdict(dict)
        self.history = defaultdict(list)

    def holder(self, thread):
        return thread // 32 * 32 if self.lenient else thread

    def synchronize(self, group):
        merged = joined(*(self.clocks[thread] for thread in group))
        for thread in group:
            self.clocks[thread] = merged | {thread: merged[thread] + 1}

    def pass_barrier(self, block):
        self.synchronize(block)
        for table in (self.released, self.seen) if self.lenient else ():
            for scope in (IN_BLOCK, ON_DEVICE):
                pooled = joined(*(table[thread, scope] for thread in block[::32]))
                table.update({(thread, scope): pooled for thread in block[::32]})

    def acquire(self, thread, clock):
        self.clocks[thread] = joined(self.clocks[thread], clock)

    def release(self, thread, widest):
        for scope in range(widest + 1):
            key = self.holder(thread), scope
            self.released[key] = joined(self.released[key], self.clocks[thread])
        self.clocks[thread] = self.clocks[thread] | {thread: self.clocks[thread][thread] + 1}

    def fence(self, thread, widest):
        for scope in range(widest + 1):
            self.acquire(thread, self.seen[self.holder(thread), scope])
        self.release(thread, widest)

    def views(self, thread, flag):
        return [(IN_BLOCK, (flag, thread // THREADS)), (ON_DEVICE, (flag, None))]

    def signal(self, thread, flag, releases):
        before = {scope: self.released[thread, scope] for scope in (IN_BLOCK, ON_DEVICE)}
        if releases:
            self.release(thread, ON_DEVICE)
        for scope, view in self.views(thread, flag):
            self.flags[view] = joined(self.flags[view], self.released[self.holder(thread), scope])
            if not self.lenient:
                self.released[thread, scope] = before[scope]

    def wait(self, thread, flag, acquires):
        for scope, view in self.views(thread, flag):
            key = self.holder(thread), scope
            self.seen[key] = joined(self.seen[key], self.flags[view])
            if acquires:
                self.acquire(thread, self.flags[view])

    def races(self, thread, step):
        block = thread // THREADS
        index = (thread % THREADS * step.factor + step.offset + block * step.block_factor) % WORDS
        for byte in [index] if step.kind == STORE_BYTE else range(4 * index, 4 * index + 4):
            earlier = self.history[block if self.shared else 0, byte]
            for other, time, other_kind in earlier:
                kinds = {step.kind, other_kind}
                atomics = {ATOMIC, BLOCK_ATOMIC} if other // THREADS == block else {ATOMIC}
                if time > self.clocks[thread].get(other, 0) and kinds != {LOAD} and not kinds <= atomics:
                    return True
            earlier.append((thread, self.clocks[thread][thread], step.kind))
        return False

    def take(self, step):
        """Returns whether the step races."""
        active = [thread for thread in EVERYONE if step.lanes >> thread % 32 & 1 and step.warps >> thread // 32 & 1]
        if step.kind == SYNC_THREADS:
            for block in range(BLOCKS):
                self.pass_barrier(EVERYONE[block * THREADS : (block + 1) * THREADS])
        elif step.kind == SYNC_WARP:
            for warp in range(len(EVERYONE) // 32):
                self.synchronize([thread for thread in active if thread // 32 == warp])
        for thread in active:
            if step.kind in (BLOCK_FENCE, FENCE):
                self.fence(thread, step.kind - BLOCK_FENCE)
            if step.kind in (WAIT, ACQUIRE, LOCK):
                self.wait(thread, step.offset, step.kind == ACQUIRE)
            if step.kind in (SIGNAL, RELEASE, LOCK, UNLOCK) and thread % 32 == 0:
                self.signal(thread, step.offset, step.kind == RELEASE)
        return step.kind < SYNC_THREADS and any(self.races(thread, step) for thread in active)


class GpuOracle(Oracle):
    """With what docs/limits.md says that a GPU misses: races in a warp of which only some lanes have met."""

    def take(self, step):
        return super().take(step._replace(lanes=ALL) if step.kind == SYNC_WARP else step)


def has_race(program, shared, lenient=False, oracle=Oracle):
    return any(map(oracle(shared, lenient).take, program))


def as_input(*programs):
    return "".join(" ".join(str(number) for step in program for number in step) + "\n" for program in programs)


def random_step(rng):
    kinds = [LOAD, LOAD, LOAD, STORE, STORE, ATOMIC, BLOCK_ATOMIC, STORE_BYTE, SYNC_THREADS, SYNC_WARP, SYNC_WARP]
    lanes = rng.choice([ALL, ALL, 0xFFFF, 0xFFFF0000, 0x55555555, 1 << rng.randrange(32), rng.randrange(1, ALL)])
    warps = rng.choice([15, 15, 3, 1, 2, rng.randrange(1, 16)])
    offset = rng.choice([0, 0, 1, 16, 32, rng.randrange(WORDS)])
    factor = rng.choice([1, 1, 1, 2, 0, 3, 255, 33])
    return Step(rng.choice(kinds), lanes, warps, factor, offset, rng.choice([128, 128, 128, 64, 0]))


def with_barriers(rng, program):
    return [random_step(rng)]


def with_flags(rng, program):
    """A warp hands on to another, by a flag or a lock and maybe not properly, and that uses the same words."""
    giver = program[-1].warps if program else 1
    taker = rng.choice([warps for warps in (1, 2, 4, 8) if warps != giver])
    ticket, flag = sum(step.kind == UNLOCK for step in program), 1 + len(program)

    def fence(warps):
        return Step(rng.choice([FENCE, FENCE, FENCE, BLOCK_FENCE]), ALL, warps)

    locked = [Step(LOCK, ALL, giver, ticket), fence(giver), Step(UNLOCK, ALL, giver, ticket)]
    locked += [Step(LOCK, ALL, taker, ticket + 1), fence(taker), Step(UNLOCK, ALL, taker, ticket + 1)]
    steps = rng.choice(
        [
            [fence(giver), Step(SIGNAL, ALL, giver, 0, flag), Step(WAIT, ALL, taker, 0, flag), fence(taker)],
            [Step(rng.choice([RELEASE, RELEASE, SIGNAL]), ALL, giver, 0, flag), Step(ACQUIRE, ALL, taker, 0, flag)],
            locked,
        ]
    )
    steps.insert(0, Step(rng.choice([SYNC_WARP, SYNC_WARP, SYNC_THREADS]), ALL, giver))
    steps = [step for step in steps if step.kind > FENCE or rng.random() < 0.85]
    kind, lanes = rng.choice([LOAD, LOAD, STORE, STORE, ATOMIC]), rng.choice([ALL, ALL, 1, 0xFF00])
    return [*steps, Step(kind, lanes, taker, rng.choice([8, 8, 1]), rng.choice([0, 0, 8]))]


def grow(rng, shared, more, rounds):
    """A long program without a race, and the last of its beginnings that some more steps gave a race."""
    clean, racy = [], None
    for _ in range(rounds):
        steps = more(rng, clean)
        if not has_race(clean + steps, shared):
            clean = clean + steps
        elif (racy is None or not has_race(steps, shared)) and has_race(clean + steps, shared, lenient=True):
            racy = clean + steps
    return clean, racy


@pytest.mark.parametrize(
    ("space", "tier", "more", "rounds"),
    [
        ("shared", "optimized", with_barriers, 14),
        ("global", "optimized", with_barriers, 14),
        ("global", "quick", with_barriers, 14),
        ("shared", "quick", with_flags, 7),
        ("global", "optimized", with_flags, 7),
    ],
)
def test_findings_agree_with_the_oracle(space, tier, more, rounds):
    interpreter = build("races/interpreter.cu", flags=DEBUG)
    rng = random.Random(space + tier)
    programs = [grow(rng, space == "shared", more, rounds) for _ in range(20)]

    def check(*some):
        lines = as_input(*some)
        arguments = [space, more.__name__]
        return run(interpreter, *arguments, stdin=lines, options=["--threads", 2], env={"CUVET_JIT_TIER": tier})

    check(*(clean for clean, _ in programs if clean)).assert_clean()
    racy = [program for _, program in programs if program]
    assert len(racy) >= 6
    for program in racy:
        assert set(check(program).kinds) == {"data-race"}, program


@pytest.mark.parametrize("space", ["shared", "global"])
@pytest.mark.parametrize(("more", "rounds"), [(with_barriers, 14), (with_flags, 7)])
def test_a_gpu_agrees_with_the_oracle(gpu, space, more, rounds):
    interpreter = build("races/interpreter.cu", flags=DEBUG)
    rng = random.Random(space)
    programs = [grow(rng, space == "shared", more, rounds) for _ in range(16)]

    def check(*some):
        return run(interpreter, space, more.__name__, device=gpu, stdin=as_input(*some))

    clean = check(*(clean for clean, _ in programs if clean))
    clean.assert_clean()
    # Each step of the interpreter may follow any other, so with flags nothing can be proved.
    assert [entry["id"] for entry in clean.unchecked] == (["gpu-races"] if more is with_flags else [])
    if more is with_barriers:
        racy = [each for _, each in programs if each and has_race(each, space == "shared", oracle=GpuOracle)]
        assert len(racy) >= 6
        for program in racy[:8]:
            assert set(check(program).kinds) == {"data-race"}, program
