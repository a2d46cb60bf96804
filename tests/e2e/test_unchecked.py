"""Whatever a run skipped or excused is in each form of the report, by id and count, and the manual lists every id."""

import json
import re
import xml.etree.ElementTree as ET

from harness import ROOT, run
from launcher import assert_refused, cuvet, helpers, scenarios

FAIL = ["--fail-on", "unchecked"]
FILTER = ["--kernel-name-exclude", "fill"]


def counts(report):
    totals = {}
    for item in report["unchecked"] + report["exemptions"]:
        totals[item["id"]] = totals.get(item["id"], 0) + item["count"]
    return totals


def test_ordinary_program_passes_and_ends_in_two_lines(device):
    result = run(helpers(), "ordinary", device=device, options=FAIL)
    result.assert_clean()
    note, verdict = result.stderr.splitlines()
    assert "unsized-stack-buffer" in counts(result.report) and "unchecked" not in verdict
    for name, count in counts(result.report).items():
        assert f"{name} ({count})" in note
    assert all(item["location"]["file"].endswith("helpers.cu") for item in result.unchecked)


def test_every_format_has_the_ids_and_counts(tmp_path):
    outputs = ["--sarif", tmp_path / "r.sarif", "--junit", tmp_path / "r.xml"]
    script = '"$0" kernel kernel; "$1" ordinary ordinary'
    result = run("sh", "-c", script, scenarios(), helpers(), options=[*FILTER, *FAIL, *outputs])
    expected = counts(result.report)
    assert result.report["unchecked_launches"] == 2
    assert (result.status, expected["filtered-kernel"]) == (66, 2) and "[filtered-kernel, 2 times" in result.stderr

    notices = json.loads((tmp_path / "r.sarif").read_text())["runs"][0]["invocations"][0]["toolExecutionNotifications"]
    items = [{"id": notice["descriptor"]["id"], **notice["properties"]} for notice in notices]
    assert counts({"unchecked": items, "exemptions": []}) == expected

    suite = ET.parse(tmp_path / "r.xml")
    (failure,) = suite.iter("failure")
    assert "[filtered-kernel, 2 times" in failure.text
    assert all(name in next(suite.iter("system-out")).text for name in expected)

    for name in ("a.json", "b.json"):
        (tmp_path / name).write_text(json.dumps(result.report))
    merged = cuvet("merge", "a.json", "b.json", "--json", "all.json", *FAIL, cwd=tmp_path)
    assert merged.returncode == 66 and "[filtered-kernel, 4 times" in merged.stdout
    assert counts(json.loads((tmp_path / "all.json").read_text())) == {key: 2 * n for key, n in expected.items()}


def test_gpu_lists_nothing_for_a_plain_kernel(gpu):
    result = run(scenarios(), "kernel", device=gpu, options=FAIL)
    result.assert_clean()
    assert not result.unchecked and "not_checked_in_gpu_kernels" not in result.report


def test_suppression_file_accepts_an_id(tmp_path):
    known = tmp_path / "known"

    def check(*options):
        return run(scenarios(), "kernel", options=[*FILTER, *FAIL, *options])

    (tmp_path / "r.json").write_text(json.dumps(check(f"--gen-suppressions={known}").report))
    result = check("--suppressions", known)
    assert result.status == 0 and [item["accepted"] for item in result.unchecked] == [True]
    assert "accepted as unchecked: filtered-kernel (1)" in result.stderr and "matched nothing" not in result.stderr
    assert cuvet("merge", tmp_path / "r.json", *FAIL, "--suppressions", known).returncode == 0

    known.write_text("*\nunchecked-kernel\nfiltered-kernel file:other.cu\n")
    result = check("--suppressions", known)
    assert result.status == 66 and "3 suppression rules matched nothing" in result.stderr
    assert result.report["unused_suppressions"] == [f"{known}:{number}" for number in (1, 2, 3)]


def test_entry_of_an_older_report_is_still_a_gap(tmp_path):
    report = json.loads((ROOT / "tests/released/0.1.0/report.json").read_text())
    report.update(findings=[], timeout=None, program_status=0, unchecked=[{"what": "kernel `k`", "why": "no PTX"}])
    (tmp_path / "old.json").write_text(json.dumps(report))
    done = cuvet("merge", tmp_path / "old.json", *FAIL)
    assert done.returncode == 66 and "kernel `k`: no PTX [unclassified" in done.stdout


def table():
    return [text.split(maxsplit=2) for text in cuvet("explain", "unchecked").stdout.splitlines()]


def test_explain_knows_every_id():
    rows = table()
    sources = "".join((ROOT / "src/report" / name).read_text() for name in ("unchecked.def", "exemptions.def"))
    assert [name for name, _, _ in rows] == re.findall(r'^CUVET_\w+\(\w+, "([^"]+)"', sources, re.MULTILINE)
    kinds = {text.split()[0] for text in cuvet("explain").stdout.splitlines()}
    assert len({name for name, _, _ in rows} - kinds) == len(rows)
    for name, _, summary in {effect: (name, effect, summary) for name, effect, summary in rows}.values():
        assert summary in cuvet("explain", name).stdout
    assert_refused(cuvet("explain", "row-pading"), "did you mean `row-padding`?")


def test_manual_lists_every_id(golden):
    page = ROOT / "docs/unchecked.md"
    heading = "| Id | Effect | Meaning |\n|---|---|---|\n"
    rows = "".join(f"| `{name}` | {effect} | {summary} |\n" for name, effect, summary in table())
    golden(page, page.read_text().partition(heading)[0] + heading + rows)
