"""The tests that every backend must pass, on cpu."""

# ruff: noqa: F401, F811
import pytest
from test_defaults import test_a_files_kernels_share_its_variables_which_start_afresh_for_each_launch
from test_faults import (
    UNSET_LOCALS,
    assert_caught,
    test_fault,
    test_fault_with_its_source_line,
    test_no_false_alarm,
    twins,
)
from test_features import test_published_files_run_unedited
from test_host_code import test_variables_are_set_or_asked_for
from test_launch import test_the_run_outlives_its_workers
from test_like_a_gpu import (
    test_a_damaged_cache_is_built_again,
    test_a_link_that_now_leads_to_another_header,
    test_a_pre_included_header_counts_and_is_watched,
    test_a_specialisation_is_not_dropped_as_host_code,
    test_atomics_that_only_round_differently_are_no_race,
    test_the_limits_of_a_launch,
)
from test_mutate import test_what_counts
from test_nvcc import test_a_cooperative_launch
from test_shipped import test_suite_passes
from test_strided import test_a_view_keeps_its_layout_with_poison_in_the_gaps
from test_user_names import test_macros_in_the_file

from goldenkit.compile.host_compiler import find_toolchain


@pytest.mark.parametrize("name", UNSET_LOCALS[:2])
def test_an_unset_local_variable_spoils_the_result(twins, name):
    if not any("auto-var-init" in flag for flag in find_toolchain().newer_flags):
        pytest.skip("this needs g++ 12 or clang")
    assert_caught(twins, name, "mismatch", "256 of 256 elements")
