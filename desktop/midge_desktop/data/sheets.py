"""CSV, TSV and spreadsheet files, as tables."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from midge import MidgeError
from midge_desktop.data.cells import as_text, find_decimal_mark, is_number
from midge_desktop.data.dataset import Options
from midge_desktop.data.table import HEAD_ROWS, Rows, Table, find_start, make_table

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".data")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_DELIMITERS = "\t;|, "  # the first wins a tie
_HEAD_CELLS = 20_000
_LEADING_ZERO = re.compile(r"0\d+")


@dataclass
class Dialect:
    delimiter: str
    decimal: str | None
    header: list[str] | None
    start: int  # rows before the first row of data
    head: Rows  # the first rows of data


def read_table(path: Path, options: Options) -> Table:
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    return _read_workbook(path, options) if is_workbook else _read_text(path, options)


def split_cells(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        return (line.split() for line in lines)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ([cell.strip() for cell in row] for row in rows)


def raw_records(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """Each row's own text, which is several lines if a quoted cell holds a line break."""
    pending: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            pending.append(line)
            yield line

    for _ in split_cells(remembered(), delimiter):
        yield "".join(pending)
        pending.clear()


def find_dialect(path: Path, options: Options) -> Dialect:
    with path.open(encoding=options.encoding) as file:
        lines = list(islice(file, HEAD_ROWS))
    if any("\0" in line for line in lines):
        raise UnicodeError
    widest = max((sum(map(line.count, _DELIMITERS)) for line in lines), default=0)
    lines = lines[: max(30, _HEAD_CELLS // (widest + 1))]
    delimiter = max(_DELIMITERS, key=lambda delimiter: _count_numbers(lines, delimiter))
    rows = list(split_cells(lines, delimiter))
    header, start = find_start(rows, options)
    cells = (cell for row in rows[start:] for cell in row)
    decimal = options.decimal or find_decimal_mark(cells, delimiter)
    return Dialect(delimiter, decimal, header, start, rows[start:])


def _count_numbers(lines: list[str], delimiter: str) -> int:
    """How well `delimiter` explains the lines."""
    try:
        rows = list(split_cells(lines, delimiter))
    except csv.Error:  # one cell would be longer than any number
        return -1
    return sum(sum(map(is_number, row)) for row in rows if len(row) > 1)


def _read_text(path: Path, options: Options) -> Table:
    dialect = find_dialect(path, options)
    decimal = dialect.decimal or ("," if dialect.delimiter == ";" else None)
    width = max(map(len, [dialect.header or [], *dialect.head]))
    # Text stays as written, and so do codes such as 007.
    texts = {
        column: object
        for row in dialect.head
        for column, cell in enumerate(row)
        if cell and (not is_number(cell) or _LEADING_ZERO.fullmatch(cell))
    }
    with path.open(encoding=options.encoding) as file:
        for _ in islice(split_cells(file, dialect.delimiter), dialect.start):
            pass
        try:
            frame = pd.read_csv(
                file,
                sep=r"\s+" if dialect.delimiter == " " else dialect.delimiter,
                decimal=decimal if decimal and decimal != dialect.delimiter else ".",
                header=None,
                names=range(width),
                dtype=texts,
                skipinitialspace=True,
                skip_blank_lines=False,  # so that rows keep their numbers
                keep_default_na=False,  # "NA" and "None" are good labels
                na_values=[""],
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            raise MidgeError(_explain(error, dialect.start)) from error
    frame.index += dialect.start + 1
    table = make_table(frame, dialect.header, decimal)
    _check_row_lengths(dialect)
    return table


def _explain(error: Exception, rows_before: int) -> str:
    if found := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error)):
        return _too_many_cells(int(found[2]) + rows_before, int(found[3]), int(found[1]))
    return f"a quotation mark is never closed, or the file is cut short ({error})"


def _check_row_lengths(dialect: Dialect) -> None:
    """A stray delimiter in the first rows would otherwise pass for a nearly empty column."""
    lengths = [
        max((i + 1 for i, cell in enumerate(row) if cell), default=0) for row in dialect.head
    ]
    usual = len(dialect.header or ()) or int(np.median([length for length in lengths if length]))
    for row, length in enumerate(lengths, dialect.start + 1):
        if length > usual:
            raise MidgeError(_too_many_cells(row, length, usual))


def _too_many_cells(row: int, found: int, expected: int) -> str:
    return (
        f"row {row} has {found} cells where the table has {expected}: "
        "correct the row, or put quotes round a cell that holds the delimiter"
    )


def _read_workbook(path: Path, options: Options) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if options.sheet and options.sheet not in book.sheet_names:
                raise MidgeError(f"there is no sheet {options.sheet!r}, only {book.sheet_names}")
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in ([options.sheet] if options.sheet else book.sheet_names)
            }
    except CalamineError as error:
        raise MidgeError(f"this is not a readable workbook ({error}): save it again") from error
    heads = {
        name: [list(map(as_text, row)) for row in rows[:HEAD_ROWS]] for name, rows in sheets.items()
    }
    with_data = [name for name, head in heads.items() if _has_data(head, len(heads))]
    if len(with_data) > 1:
        raise MidgeError(f"the sheets {with_data} all hold numbers: choose one with --sheet")
    if not with_data:
        raise MidgeError("no sheet has rows of numbers")
    (name,) = with_data
    header, start = find_start(heads[name], options)
    rows = sheets[name][start:]
    typed = (cell for row in rows[:HEAD_ROWS] for cell in row if isinstance(cell, str))
    decimal = options.decimal or find_decimal_mark(typed, "\t")
    frame = pd.DataFrame(rows, range(start + 1, start + 1 + len(rows)), dtype=object)
    return make_table(frame.mask(frame == "").infer_objects(), header, decimal)


def _has_data(head: Rows, sheets: int) -> bool:
    """Beside other sheets, one row with a number in it is only a note."""
    return sum(any(map(is_number, row)) for row in head) > (sheets > 1)
