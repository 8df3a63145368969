"""Cells of exported CSV files, which a spreadsheet must show as text and never run."""

import re

# Some spreadsheets skip leading white space, or take the full-width signs for the plain ones. Apostrophes
# are skipped too, so that a cell which only looks guarded gets a guard of its own and reads back unchanged.
_NEEDS_GUARD = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@－＝＋＠])")


def safe_cell(text: str) -> str:
    """Puts an apostrophe before whatever could start a formula."""
    return f"'{text}" if _NEEDS_GUARD.match(text) else text


def cell_text(cell: str) -> str:
    """Undoes `safe_cell`."""
    return cell.removeprefix("'") if _NEEDS_GUARD.match(cell) else cell
