"""Whatever keeps cuvet from running gets one message with the cause and the remedy, status 125, and loses nothing."""

import json
import resource
import shutil

import pytest
from harness import BUILD, DEBUG, build
from launcher import SOURCE, assert_refused, call, cuvet, scenarios


@pytest.mark.parametrize(
    ("arguments", "mentions"),
    [
        ("", ["no program", "--help"]),
        ("./absent", ["`./absent`", "No such file", "nvcc", "cmake"]),
        ("absent", ["no program `absent` in PATH"]),
        ("tool", ["./tool"]),
        ("./notes", ["not executable", "chmod +x"]),
        ("./tool", ["not a program", "#!"]),
        ("./dos", ["interpreter", "LF"]),
        ("/", ["folder"]),
        ("absent.cu", ["`absent.cu`", "No such file"]),
        ("--device tpu true", ["--device takes one of auto, cpu, gpu", "`tpu`"]),
        ("--fail-on everything true", ["--fail-on", "unchecked"]),
        ("--error-exitcode 256 true", ["0 to 255"]),
        ("--timeout soon true", ["--timeout", "`soon`"]),
        ("--timeout nan true", ["--timeout"]),
        ("--device-memory -1G true", ["--device-memory"]),
        ("--kernel-name regex=( true", ["regular expression"]),
        ("--json", ["--json needs a value"]),
        ("--frobnicate true", ["unknown option `--frobnicate`"]),
        ("--padding 32 true", ["compute-sanitizer's --padding"]),
        ("--xml true", ["compute-sanitizer's --xml", "--junit"]),
        ("--kernel-regex=a true", ["compute-sanitizer's --kernel-regex"]),
        ("--launches-per-kernel=0 true", ["--launches-per-kernel takes a whole number from 1"]),
        ("--json no/folder/r.json touch ran", ["`no/folder/r.json`", "No such file"]),
        ("--sarif . touch ran", ["cannot write `.`"]),
        ("--log-file no/log touch ran", ["`no/log`"]),
        ("--json r-%q{CUVET_UNSET}.json true", ["CUVET_UNSET", "not set"]),
        ("--json 100%.json true", ["%%"]),
        ("--json same --junit same true", ["two outputs"]),
        ("--suppressions absent touch ran", ["suppression file `absent`"]),
        ("--suppressions notes touch ran", ["notes:1:", "`shopping`"]),
        ("--suppressions old.xml true", ["compute-sanitizer's XML", "--gen-suppressions"]),
        ("--suppressions /dev/zero true", ["16 MiB"]),
        ("--gen-suppressions new.supp true", ["--gen-suppressions=new.supp"]),
        ("explain overflow", ["`overflow`"]),
        ("doctor notes", ["not a compiled program"]),
        ("merge", ["no report"]),
        ("merge notes", ["`notes` is not a report"]),
        ("merge deep.json", ["nests deeper"]),
    ],
)
def test_refusal(tmp_path, arguments, mentions):
    files = {"notes": "shopping list\n", "tool": "echo\n", "dos": "#!/bin/sh\r\ntrue\r\n", "deep.json": "[" * 100_000}
    files["old.xml"] = '<?xml version="1.0"?>\n<ComputeSanitizerOutput/>\n'
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for name in ("tool", "dos"):
        (tmp_path / name).chmod(0o755)
    assert_refused(cuvet(*arguments.split(), cwd=tmp_path), *mentions)
    assert {path.name for path in tmp_path.iterdir()} == set(files)


def test_gpu_demanded_without_one():
    done = cuvet("--device", "gpu", scenarios(), "say", "ran", env={"CUDA_VISIBLE_DEVICES": ""})
    assert_refused(done, "--device gpu needs a GPU", "--device cpu")
    assert done.stdout == ""


def test_report_is_written_though_the_program_is_missing(tmp_path):
    cuvet("--json", "r.json", "./absent", cwd=tmp_path)
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["program_status"] is None and "./absent" in report["failures"][0]["message"]


def test_forgotten_report_name_does_not_cost_the_program(tmp_path):
    shutil.copy(scenarios(), tmp_path / "app")
    assert_refused(cuvet("--json", "./app", "clean", cwd=tmp_path), "would be overwritten")
    assert (tmp_path / "app").read_bytes() == scenarios().read_bytes()


def test_stripped_static_runtime(tmp_path):
    call("strip", "-o", tmp_path / "app", scenarios(), check=True)
    assert_refused(cuvet(tmp_path / "app", "clean"), "stripped", "-cudart shared", "CUDA_RUNTIME_LIBRARY")
    assert "static and stripped" in cuvet("doctor", tmp_path / "app").stdout


def test_binary_without_ptx():
    program = build(SOURCE, flags=["-gencode=arch=compute_80,code=sm_80"])
    assert_refused(cuvet("--device", "cpu", program, "kernel"), "PTX", "-arch", "CUDA_ARCHITECTURES")
    diagnosis = cuvet("doctor", program).stdout
    assert "only machine code, for sm_80" in diagnosis and "missing  debug info" in diagnosis


def test_unknown_instruction():
    program = build("launcher/future.cu", flags=[*DEBUG, "-lcuda"])
    assert_refused(cuvet("--device", "cpu", program), "teleport", "novel", "--device gpu")


@pytest.mark.parametrize("option", ["--json", "--sarif", "--junit", "--log-file"])
def test_full_disk_is_an_error(option):
    done = cuvet(option, "/dev/full", scenarios(), "clean")
    assert done.returncode == 125 and "No space left" in done.stderr


def limit_files_to(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_report_that_does_not_fit_leaves_the_old_one(tmp_path):
    (tmp_path / "r.sarif").write_text("old")
    assert_refused(cuvet("--sarif", "r.sarif", "true", cwd=tmp_path, preexec_fn=limit_files_to(1000)), "cannot write")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_full_disk_under_the_cache_costs_only_time(tmp_path):
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    if call(*own_mounts, "true").returncode != 0:
        pytest.skip("needs a mount namespace")
    script = (
        'mount -t tmpfs -o size=4k,mode=700 none "$0" && head -c 4096 /dev/zero > "$0/filler" && "$@" && ls "$0/cache"'
    )
    command = [BUILD / "bin/cuvet", "--device=cpu", "--fail-on=warning,unchecked", scenarios(), "kernel"]
    done = call(*own_mounts, "sh", "-c", script, tmp_path, *command, env={"CUVET_CACHE": str(tmp_path / "cache")})
    assert done.returncode == 0 and "llvmcache-" not in done.stdout, done.stderr


def test_findings_that_cannot_be_passed_on_do_not_look_clean():
    done = cuvet("sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$0" double-free', scenarios())
    assert done.returncode == 125 and "could not write its findings" in done.stderr and "double-free" in done.stderr


def test_no_code_is_loaded_from_where_all_can_write(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib/cuvet").mkdir(parents=True)
    for name in ("bin/cuvet", "lib/cuvet/libcuvet.so"):
        shutil.copy(BUILD / name, tmp_path / name)
    (tmp_path / "lib").chmod(0o777)
    assert_refused(call(tmp_path / "bin/cuvet", "true"), "every user can write", "chmod o-w")
