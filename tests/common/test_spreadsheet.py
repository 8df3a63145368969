"""Exported cells."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sendy_common.address_lists.spreadsheet import cell_text, safe_cell


@pytest.mark.parametrize("text", ["=1+1", "+tag@example.org", "-a@example.org", "@SUM(A1)", "\tx", " =1", "＝1"])
def test_a_cell_that_could_start_a_formula_is_guarded(text):
    assert safe_cell(text) == f"'{text}"


@pytest.mark.parametrize("text", ["", "ada@example.org", "a=b@example.org", "'tis@example.org", "2026-12-25"])
def test_other_cells_are_left_alone(text):
    assert safe_cell(text) == cell_text(text) == text


@given(st.text("'=+-@ \ta"))
def test_every_cell_reads_back_unchanged(text):
    assert cell_text(safe_cell(text)) == text
