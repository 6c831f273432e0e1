"""Numbers as spreadsheets write them, with either decimal mark."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from partsmodel.datasets._problems import shown

_BLANKS = frozenset(
    {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "na", "n/a", "#n/a", "<na>", "null", "none"}
)
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a thousand, or one and a bit
_GROUPED = re.compile(r"([-+]?\d{1,3}(?:([.,' ])\d{3})(?:\2\d{3})*)(?!\2)[.,](\d+)")
_SPACED = re.compile(r"[-+]?\d{1,3}(?:[' ]\d{3})+")
_TYPOGRAPHY = str.maketrans("\N{MINUS SIGN}\xa0\u202f\u2019\uff0e", "-  '.")


def parse_numbers(
    cells: Sequence[str], delimiter: str, complain: Callable[[int, str], None]
) -> np.ndarray:
    """One float a cell, NaN if it is blank. `complain` hears the index and fault of the others."""
    if delimiter == ",":
        try:
            return np.array([float(cell) if cell else np.nan for cell in cells])
        except ValueError:
            pass
    texts = [cell if cell.isascii() else cell.translate(_TYPOGRAPHY) for cell in cells]
    decimal_marks = _decimal_marks(texts, delimiter)
    values = np.full(len(cells), np.nan)
    for index, text in enumerate(texts):
        if text.lower() in _BLANKS:
            continue
        if _EITHER.fullmatch(text) and text[-4] not in decimal_marks:
            whole = text[:-4] + text[-3:]
            complain(index, f"{text!r} may mean {whole} or a decimal: use no thousands separator")
            continue
        try:
            values[index] = float(text.replace(",", "."))
        except ValueError:
            if grouped := _GROUPED.fullmatch(text):
                values[index] = float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3]}")
            elif _SPACED.fullmatch(text):
                values[index] = float(re.sub("[' ]", "", text))
            else:
                complain(index, f"{shown(cells[index])} is not a number")
    return values


def parse_flags(cells: Sequence[str], complain: Callable[[int, str], None]) -> np.ndarray:
    """Visibility as COCO's flags, from those flags or from true and false. Blank is visible."""
    values = np.full(len(cells), np.nan)
    for index, cell in enumerate(cells):
        text = cell.lower()
        if text in _TRUTH:
            values[index] = _TRUTH[text]
        elif re.fullmatch("[012]([.,]0*)?", text):
            values[index] = int(text[0])
        elif text not in _BLANKS and text != "nan":
            complain(index, f"the visibility is {shown(cell)}, not 0, 1, 2, true or false")
    return np.nan_to_num(values if (values == 2).any() else values + 1, nan=2)


def _decimal_marks(texts: Sequence[str], delimiter: str) -> set[str]:
    """The marks that this file shows to be decimal, or else the one that its delimiter implies."""
    marks = set()
    for mark, other in ".,", ",.":
        marked = [text for text in texts if text.rfind(mark) > text.rfind(other)]
        if 2 * len(marked) > sum(map(bool, texts)) or not all(map(_EITHER.fullmatch, marked)):
            marks.add(mark)
    return marks or {"," if delimiter == ";" else "."}
