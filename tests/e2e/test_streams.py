"""Missing synchronization: scenarios with their twins, and random stream programs against a slow oracle."""

import random
from dataclasses import dataclass

import pytest
from harness import DEBUG, build, line_of, run

SOURCE = "host/streams.cu"
MISSING = "missing-synchronization"
# scenario: kind, marker, words
ON_BOTH_DEVICES = {
    "refill": (MISSING, "REFILL", ["host code writes `pinned`", "cudaMemcpyAsync", "`first`"]),
    "wrong_half": (MISSING, "WRONG-HALF", ["`second`"]),
    "query": (MISSING, "QUERY", []),
    "write_to_file": (MISSING, "TO-FILE", ["`write` reads"]),
    "random_bytes": (MISSING, "RANDOM", ["`getrandom` writes"]),
    "gathered_write": (MISSING, "GATHERED", ["`pwritev` reads"]),
    "callback": (MISSING, "CALLBACK", []),
    "callback_wakes_host": (MISSING, "WOKEN", []),
    "per_thread": (MISSING, "PER-THREAD", ["a thread's default stream"]),
    "non_blocking": (MISSING, "NON-BLOCKING", ["non-blocking stream `apart`", "cudaMemset may return before"]),
    "interleaved_rows": (MISSING, "ROWS", ["`d_data`"]),
    "allocated_elsewhere": (MISSING, "ALLOCATED", ["cudaMallocAsync may still be allocating"]),
    "graph": (MISSING, "GRAPH", []),
    "destroyed_stream": ("use-after-free", "DESTROYED-STREAM", ["stream `brief`"]),
    "destroyed_twice": ("double-free", "DESTROYED-TWICE", ["event `mark`"]),
    "never_created": ("invalid-argument", "NEVER-CREATED", ["cudaEventCreate"]),
    "kernel_halves": (MISSING, "PRODUCE", ["kernel `produce`", "`first`", "`second`"]),
    "kernel_and_copy": (MISSING, "KERNEL-AND-COPY", ["kernel `count` may still be updating"]),
    "late_stream": (MISSING, "LATE-STREAM", ["kernel `produce`", "`d_large`"]),
    "forked_graph": (MISSING, "FORKED", ["a copy reads `d_data`", "kernel `produce`", "does not depend on"]),
    "managed_tail": (MISSING, "MANAGED-TAIL", ["`managed`", "kernel `produce`"]),
    "pool_memory_freed": (MISSING, "POOL-FREE", ["cudaFree frees `d_scratch`", "waits for nothing"]),
    "read_after_pool_free": (MISSING, "AFTER-POOL-FREE", []),
    "graph_records_event": (MISSING, "GRAPH-RECORDS", []),
    "graph_waits_for_event": (MISSING, "GRAPH-WAITS", []),
    "graph_given_other_event": (MISSING, "OTHER-EVENT", []),
    "beside_graph_with_host_node": (MISSING, "BESIDE-HOST-NODE", []),
    "many_streams": (MISSING, "MANY-STREAMS", []),
}
ON_THE_CPU = {
    "fresh_managed": ("uninitialized-read", "COUNT", ["cudaMallocManaged does not clear"]),
    "managed_variable": (MISSING, "MANAGED-VARIABLE", ["`tally`"]),
}
SCENARIOS = ON_BOTH_DEVICES | ON_THE_CPU


def program():
    return build(SOURCE, flags=DEBUG)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_mistake_is_reported_once(device, scenario):
    if device == "gpu" and scenario in ON_THE_CPU:
        pytest.skip("a GPU does not tell that")
    kind, marker, words = SCENARIOS[scenario]
    run(program(), scenario, device=device).only(kind, line_of(SOURCE, f"// {marker}"), words)


@pytest.mark.parametrize("scenario", [*SCENARIOS, "polled_flag", "system_calls"])
def test_correct_twin_is_clean(device, scenario):
    run(program(), scenario, "fixed", device=device).assert_clean()


@pytest.mark.parametrize(
    "scenario", ["graph_records_event", "beside_graph_with_host_node", "many_streams", "polled_flag"]
)
def test_correct_program_has_nothing_unchecked(device, scenario):
    run(program(), scenario, "fixed", device=device, options=["--fail-on", "unchecked"]).assert_clean()


def test_memory_checks_leave_order_out():
    run(program(), "refill", options=["--checks", "memory"]).assert_clean()


# The places and streams of stream_script.cu.
DEVICE, PINNED, PAGEABLE = range(4), range(4, 6), range(6, 8)
LEGACY, BLOCKING, STREAMS = 0, range(1, 4), range(6)


@dataclass
class Step:
    word: str
    stream: int
    to: int = 0
    source: int = 0
    event: int = 0

    def __str__(self):
        return f"{self.word} {self.stream} {self.to} {self.source} {self.event}\n"


def random_step(rng):
    words = ["copy_async"] * 4 + ["record", "wait", "kernel"] * 3
    words += ["copy", "fill", "fill_async", "sync_stream", "sync_event", "host_read", "host_write", "sync_device"]
    word = rng.choice(words)
    places = {"copy": range(8), "copy_async": range(8), "host_read": PINNED, "host_write": PINNED}.get(word, range(6))
    stream = LEGACY if word in ("copy", "fill") else rng.choice(STREAMS)
    return Step(word, stream, *rng.sample(places, 2), rng.randrange(2))


def missing_waits(steps):
    """The fewest waits that would order the last step after all that it races with.

    Builds the whole happens-before relation, as the set of each step's predecessors.
    """
    before, queued, recorded, host = [], [], {}, set()
    accesses = []  # step, place, writes

    def through(nodes):
        return set(nodes).union(*(before[node] for node in nodes))

    def ahead_of(stream):
        waits_for = {LEGACY: [LEGACY, *BLOCKING]}.get(stream, [stream, LEGACY] if stream in BLOCKING else [stream])
        return through([node for node, other in queued if other in waits_for])

    for node, step in enumerate(steps):
        on_host = step.word.startswith(("host", "sync"))
        earlier = set() if on_host else ahead_of(step.stream)
        event = through([recorded[step.event]]) if step.event in recorded else set()
        if step.word == "sync_stream":
            host |= ahead_of(step.stream)
        elif step.word == "sync_event":
            host |= event
        elif step.word == "sync_device":
            host |= set(range(node))
        elif step.word == "wait" and event:
            earlier |= event
        before.append(earlier | host)
        if step.word == "record":
            recorded[step.event] = node
        if not on_host and (step.word != "wait" or event):
            queued.append((node, step.stream))

        copies = step.word.startswith("copy")
        if copies or step.word in ("kernel", "fill", "fill_async", "host_write"):
            accesses.append((node, step.to, True))
        if copies or step.word in ("kernel", "host_read"):
            accesses.append((node, step.source, False))
        hosts = [place not in DEVICE for place in (step.to, step.source)]
        pinned = step.to in PINNED or (copies and step.source in PINNED)
        completes = (copies and (step.to in PAGEABLE or all(hosts))) or (step.word in ("copy", "fill") and pinned)
        if completes or on_host:
            host |= through([node])
        elif step.word == "copy" and step.source in PAGEABLE:
            host |= before[node]
    last = len(steps) - 1
    racing = {
        a
        for a, place, writes in accesses
        for b, other, also_writes in accesses
        if a < b == last and place == other and place not in PAGEABLE and (writes or also_writes) and a not in before[b]
    }
    return len(racing.difference(*(before[node] for node in racing)))


@pytest.mark.parametrize("seed", range(12))
def test_findings_agree_with_the_oracle(device, seed):
    """A long program that the oracle finds race-free is clean, and one more step that it finds racy is reported."""
    rng = random.Random(seed)
    script = build("host/stream_script.cu", flags=DEBUG)
    steps, racy = [], []
    while len(steps) < 80 or not racy:
        longer = [*steps, random_step(rng)]
        if missing_waits(longer):
            racy.append(longer)
        else:
            steps = longer
    run(script, stdin="".join(map(str, steps)), device=device).assert_clean()
    for wrong in rng.sample(racy, min(len(racy), 3)):
        text = "".join(map(str, wrong))
        kinds = run(script, stdin=text, device=device).kinds
        assert set(kinds) == {MISSING} and len(kinds) <= missing_waits(wrong), text
