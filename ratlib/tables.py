"""Text tables as people save them. This is the only place that parses them."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from ratlib.checks import Floats

_FLAGS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


def read_cells(path: Path) -> pd.DataFrame:
    """The table's cells as text, indexed by line number, with any header as the first row.

    Blank rows and columns, and ``#`` comments and titles above the table, are left out. A last
    comment as wide as the table is its header, which is how ``numpy.savetxt`` writes one.
    """
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("this is not UTF-8 text; save it as CSV in UTF-8")
    lines = [line if line.strip() else "" for line in text.split("\n")]
    top = next((n for n, line in enumerate(lines) if line[:1] not in ("", "#")), len(lines))
    comment, lines[:top] = lines[top - 1].lstrip("# ") if top else "", [""] * top
    sample = [re.sub('"[^"]*"', "x", line) for line in [line for line in lines if line][-50:]]
    if not sample:
        raise ValueError("the file holds no table")
    separator = next((m for m in "\t;,|" if 2 * sum(m in s for s in sample) > len(sample)), " ")
    named, first = (line.split(separator.strip(" ") or None) for line in (comment, lines[top]))
    if comment and len(named) == len(first) and np.isfinite(parse(pd.Series(first))).any():
        lines[top - 1] = comment
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    most = 1 + max(line.count(separator) for line in lines)
    try:
        cells = pd.read_csv(
            io.StringIO("\n".join(lines)), sep=separator, names=range(most), dtype=object,
            engine="python", na_filter=False, skip_blank_lines=False, skipinitialspace=True,
        )  # fmt: skip
    except (pd.errors.ParserError, csv.Error) as error:
        line = next((n for n, s in enumerate(lines, 1) if s.count('"') % 2), None)
        raise ValueError(f"line {line}: a quote is not closed" if line else str(error)) from None
    cells.index = pd.RangeIndex(1, len(cells) + 1, name="line")
    cells = _without_margins(cells)
    cells.attrs["separator"] = separator
    return cells


def _without_margins(cells: pd.DataFrame) -> pd.DataFrame:
    fields = cells.notna().sum(axis=1)
    cells = cells.fillna("").map(str.strip)
    filled = (cells != "").sum(axis=1)
    if not filled.any():
        raise ValueError("the file holds no table")
    usual = Counter(filled[filled > 0].iloc[:1000][::-1]).most_common(1)[0][0]
    for line, row in cells.iterrows():  # A title is a line of words, narrower than the table.
        words = np.isnan(parse(row[row != ""])).all()
        if filled[line] and not (words and 2 * filled[line] <= usual):
            break
    keep = (filled > 0) & (cells.index >= line)
    cells, fields = cells[keep], fields[keep]
    # The header may lack a name for an index column, or a trailing separator.
    body = fields.iloc[1:] if len(fields) > 1 else fields
    width = Counter(body).most_common(1)[0][0]
    for line in body.index[body != width][:1]:
        raise ValueError(f"line {line} has {body[line]} fields, but other lines have {width}")
    if fields.iloc[0] < width and (cells.iloc[1:, fields.iloc[0] :] != "").any(axis=None):
        raise ValueError(
            f"line {fields.index[0]} has {fields.iloc[0]} fields, but later lines have {width}"
        )
    return cells.loc[:, (cells != "").any()]


def parse(cells: pd.Series) -> Floats:
    """Numbers, with a decimal point or comma; NaN for anything else."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    text = pd.Series(distinct).astype(str).str.replace(",", ".").str.replace("\u2212", "-")
    valid = pd.to_numeric(text, errors="coerce").notna()
    return text.where(valid, "nan").to_numpy(object).astype(float)[codes]  # Correctly rounded


def numbers(cells: pd.Series, what: str) -> Floats:
    """Finite numbers, or a ValueError that names the first cell that is none."""
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        _refuse_thousands(cells)
        values = parse(cells)
    refuse(cells, ~np.isfinite(values), f"is not {what}")
    return values


def flags(cells: pd.Series) -> np.ndarray:
    """True and false, written as words or as 1 and 0."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    values = parse(pd.Series([_FLAGS.get(str(x).strip().lower(), x) for x in distinct]))[codes]
    refuse(cells, ~np.isin(values, (0, 1)), "is neither true nor false")
    return values == 1


def refuse(cells: pd.Series, wrong: np.ndarray, problem: str) -> None:
    """Raise a ValueError for the first cell that is ``wrong``, if any."""
    for i in np.flatnonzero(wrong)[:1]:
        unit = "line" if cells.index.name == "line" else "row"
        raise ValueError(f"{unit} {cells.index[i]}: '{cells.iloc[i]}' {problem}")


def _refuse_thousands(cells: pd.Series) -> None:
    """Among whole numbers, 1,234 may be a thousand and more, or one and a bit."""
    distinct = cells.drop_duplicates().astype(str)
    for mark in ",." if cells.attrs.get("separator") == ";" else ",":
        marked = distinct.str.contains(mark, regex=False).to_numpy(bool)
        others = distinct[~marked]
        if len(others) and distinct[marked].str.fullmatch(_THOUSANDS).all():
            refuse(distinct, marked, f"is ambiguous: '{mark}' may mark decimals or thousands")


def simplify(name: object) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name).lower())
