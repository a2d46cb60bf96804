"""Seeded random kernels, with nested divergent loops, early exits and barriers, match the same code on the host."""

import os
import random

import pytest
from harness import PROGRAMS, build, run

FIRST_SEED = int(os.environ.get("CUVET_FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + 20)
SHAPES = ["32", "64", "128", "45", "1", "16, 8", "8, 5", "7, 9", "32, 3"]
VARIABLES = ["a", "b", "c", "d"]


class Writer:
    """Writes a thread's code. Barriers stand only where every thread that has not returned arrives."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []

    def value(self, depth=2):
        pick = self.random.choice
        if depth == 0:
            return pick([*VARIABLES, *self.counters, "t.x", "t.y", "t.id", "t.block", f"{self.random.randrange(40)}u"])
        x, y = self.value(depth - 1), self.value(self.random.randrange(depth))
        return pick(
            [
                f"({x} {pick('++-*^|&')} {y})",
                f"({x} * {self.random.randrange(2, 9)} + {y})",
                f"({x} {pick('/%')} ({y} % 7 + 1))",
                f"({x} {pick(['<<', '>>'])} {y} % 32)",
                f"({self.condition(depth - 1)} ? {x} : {y})",
                f"t.look_up({x})",
                f"t.memory->table[t.index() * {pick([1, 1, 2, 3])} + {pick([*self.counters, '5'])}]",
                f"local[{x} % 4]",
            ]
        )

    def condition(self, depth=1):
        x, y = self.value(depth), self.value(depth)
        return self.random.choice(
            [f"{x} % {self.random.randrange(2, 6)} == 1", f"{x} < {y}", f"int({x} - 9) > int({y} % 16)"]
        )

    def simple(self):
        variable = self.random.choice(VARIABLES)
        return self.random.choice(
            [
                f"{variable} = {self.value()};",
                f"{variable} += {self.value()};",
                f"{variable} = {variable} * 3 + {self.value(1)};",
                f"{variable} ^= recurse({self.value(0)}, {self.value(0)} % 4);"
                if self.random.random() < 0.2
                else "++d;",
                f"local[{self.value(1)} % 4] += {variable};",
                f"t.memory->trail[t.index()] += {self.value(1)};",
                f"t.tally({self.value(1)}, {variable});",
            ]
        )

    def loop(self, depth, converged):
        counter = f"i{len(self.counters)}"
        limit = "t.look_up(t.block) % 3 + 1" if converged else f"{self.value(1)} % 6"
        self.counters.append(counter)
        body = self.block(depth - 1, converged, may_break=not converged)
        self.counters.pop()
        return f"for (unsigned {counter} = 0; {counter} < {limit}; ++{counter}) {body}"

    def statement(self, depth, converged, may_break):
        choices = [self.simple] * 2
        if self.random.random() < 0.4:
            choices.append(lambda: f"if ({self.condition()} && {self.value(1)} % 5 == 2) return a + d;")
        if may_break:
            choices.append(lambda: f"if ({self.condition()}) {self.random.choice(['break', 'continue'])};")
        if converged:
            choices += [lambda: f"{self.random.choice(VARIABLES)} += t.exchange(a ^ b, {self.value(1)});"] * 2
        if depth > 0:

            def inner(together=False):
                return self.block(depth - 1, together, may_break)

            choices += [
                lambda: f"if ({self.condition()}) {inner()} else {inner()}",
                lambda: self.loop(depth, False),
                lambda: self.loop(depth, converged),
                lambda: f"if (t.block != {self.random.randrange(3)}) {inner(converged)}",
                lambda: (
                    f"switch ({self.value(1)} % 5) {{ case 0: {self.simple()} case 1: {inner()} break; "
                    f"case 3: {self.simple()} }}"
                ),
            ]
        return self.random.choice(choices)()

    def block(self, depth, converged, may_break, count=0):
        statements = [self.statement(depth, converged, may_break) for _ in range(count or self.random.randint(1, 3))]
        return "{\n" + "\n".join(statements) + "\n}"


def source(seeds):
    text, calls = '#include "runner.h"\n', ""
    for seed in seeds:
        writer = Writer(seed)
        text += f"""struct Seed{seed} {{ BOTH static unsigned run(const Thread& t) {{
unsigned a = t.look_up(t.index()), b = t.id, c = t.block, d = 1, local[4] = {{a, b, c, d}};
{writer.block(3, True, False, count=4)}
return a + 3 * b + 5 * c + 7 * d + local[a % 4];
}} }};
"""
        calls += f'compare<Seed{seed}>("{seed}", dim3({writer.random.choice(SHAPES)}));\n'
    return f"{text}int main() {{\n{calls}}}\n"


def program(folder, seeds, flags):
    path = folder / "random_kernels.cu"
    path.write_text(source(seeds))
    return build(path, flags=["-w", *flags, f"-I{PROGRAMS / 'random_kernels'}"])


@pytest.mark.parametrize(
    ("seeds", "flags", "checks"),
    [(SEEDS, ["-lineinfo"], "memory"), (SEEDS[:8], ["-lineinfo"], "all"), (SEEDS[:4], ["-G"], "memory")],
    ids=["optimised", "all-checks", "debug"],
)
def test_random_kernels_match_the_host(tmp_path, seeds, flags, checks):
    done = run(program(tmp_path, seeds, flags), options=["--checks", checks])
    assert done.stdout.splitlines() == [f"{seed} same" for seed in seeds], done.stderr
    done.assert_clean()
