"""Kernels take part in the order of streams by the bytes that they access, on both devices."""

import pytest
from harness import DEBUG, build, line_of, run

SOURCE = "host/kernel_bytes.cu"
MISSING = "missing-synchronization"
# scenario: marker, words
BY_ARGUMENTS = {
    "interleaved": ("EVERY-OTHER", ["`d_data`", "`first`", "`second`"]),
    "padded_grid": ("UP-TO", []),
    "columns": ("COLUMNS", []),
    "columns_and_copy": ("COLUMNS-AND-COPY", ["kernel `fill_columns` may still be writing"]),
    "host_reads_sums": ("HOST-READS-SUMS", ["host code reads `pinned`", "kernel `sum_blocks`"]),
    "host_refills_input": ("HOST-REFILLS", ["may still be reading"]),
    "bins_cleared_elsewhere": ("HISTOGRAM", ["kernel `histogram` updates `d_bins`"]),
    "variable_replaced": ("REPLACED", ["`total`"]),
    "argument_decides": ("BETA", []),
    "freed_in_other_stream": ("FREED", ["cudaFreeAsync frees"]),
    "kernel_in_graph": ("AFTER-GRAPH", ["kernel `fill_up_to`"]),
    "disabled_node": ("DISABLED", []),
}
BY_DATA = {"data_decides": "MARK", "scattered": "SCATTER", "through_table": "THROUGH"}


def program():
    return build(SOURCE, flags=DEBUG)


@pytest.mark.parametrize("scenario", BY_ARGUMENTS)
def test_one_shared_element_is_reported_and_none_is_not(device, scenario):
    marker, words = BY_ARGUMENTS[scenario]
    run(program(), scenario, device=device).only(MISSING, line_of(SOURCE, f"// {marker}"), words)
    correct = run(program(), scenario, "fixed", device=device)
    correct.assert_clean()
    assert not correct.exempted("gpu-kernel-order")


@pytest.mark.parametrize("scenario", BY_DATA)
def test_accesses_that_data_decides(device, scenario):
    run(program(), scenario, "fixed", device=device).assert_clean()
    wrong = run(program(), scenario, device=device)
    if device == "cpu":
        wrong.only(MISSING, line_of(SOURCE, f"// {BY_DATA[scenario]}"))
    else:
        assert not wrong.findings and wrong.exempted("gpu-kernel-order")
