"""Label files: one box for each frame."""

import re
from pathlib import Path

import numpy as np

from edgetrack_profiles.errors import EdgetrackError

_ABSENT = [np.nan] * 4
_COLUMN_NAMES = {"x": 0, "left": 0, "y": 1, "top": 1, "w": 2, "width": 2, "h": 3, "height": 3}


def read_boxes(path: Path) -> np.ndarray:
    """(frames, 4) as x, y, w, h, with NaN where the target is absent. Polygons become their bounds."""
    rows: list[list[float]] = []
    columns: list[int] | None = None
    header_width = 0
    lines = _read_text(path).splitlines()
    has_decimal_commas = any("," in "".join(_fields(line)) for line in lines if not _is_comment(line))
    for number, line in enumerate(lines, start=1):
        fields, where = _fields(line), f"{path}, line {number}"
        if not fields or _is_comment(line):
            continue
        if not rows and not any(_is_number(field) for field in fields[:2]):
            columns, header_width = _named_columns(fields, where), len(fields)
            continue
        if columns and len(fields) > 1:
            # Empty cells at the end of a row have been cut off.
            if not max(columns) < len(fields) <= header_width:
                raise EdgetrackError(
                    f"{where}: '{line[:60]}' does not have the header's {header_width} columns."
                )
            fields = [fields[column] for column in columns]
        if has_decimal_commas and (dotted := [field for field in fields if "." in field]):
            raise EdgetrackError(
                f"{where}: '{dotted[0]}' is ambiguous in a file with decimal commas. "
                "Save it without thousands separators."
            )
        if (box := _box([field.replace(",", ".") for field in fields])) is None:
            raise EdgetrackError(f"{where}: expected x,y,w,h or a polygon; got '{line[:60]}'.")
        rows.append(box)
    if not rows:
        raise EdgetrackError(f"{path} holds no boxes.")
    boxes = np.array(rows)
    boxes[~(np.isfinite(boxes).all(1) & (boxes[:, 2:] > 0).all(1))] = np.nan
    return boxes


def read_flags(path: Path) -> np.ndarray:
    """Zeros and ones, on one line or on many."""
    flags = re.split(r"[\s,;]+", _read_text(path).strip())
    if not set(flags) <= {"0", "1"}:
        raise EdgetrackError(f"{path} should hold only zeros and ones.")
    return np.array(flags) == "1"


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise EdgetrackError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def _is_comment(line: str) -> bool:
    """A spreadsheet's #N/A or #REF! is a broken row, and skipping it would shift every later label."""
    return re.match(r'\s*"?#(?!N/A|[A-Z/0]+[!?])', line) is not None


def _fields(line: str) -> list[str]:
    line = line.replace('"', "").strip()
    columns = line.replace(";", " ").split()
    # Where something else separates the columns, a comma between digits is a decimal mark.
    if len(columns) >= 4 and all(re.fullmatch(r"[^,]+(,\d+)?", column) for column in columns):
        return columns
    return re.split(r"\s*[,;]\s*|\s+", line.rstrip(",; \t")) if line.strip(",; \t") else []


def _is_number(field: str) -> bool:
    return re.fullmatch(r"m?[-+]?[\d.,]+(e[-+]?\d+)?|[-+]?nan", field, re.IGNORECASE) is not None


def _named_columns(fields: list[str], where: str) -> list[int] | None:
    """Where a header puts x, y, w and h. A title says nothing of them."""
    names = [field.lower() for field in fields]
    if {"x2", "xmax", "right", "cx", "xc"} & set(names):
        raise EdgetrackError(f"{where}: the columns must be x,y,w,h with x,y at the top left.")
    places = [_COLUMN_NAMES.get(name, -1) for name in names]
    is_header = sorted(place for place in places if place >= 0) == [0, 1, 2, 3]
    return [places.index(place) for place in range(4)] if is_header else None


def _box(fields: list[str]) -> list[float] | None:
    if fields[0].startswith("m"):  # a VOT mask begins with its bounds
        fields = [fields[0][1:], *fields[1:4]]
    try:
        values = [float(field) for field in fields]
    except ValueError:
        return None
    if len(values) == 1 and not values[0] > 0:  # VOT writes a lone 0 where there is no box
        return _ABSENT
    if len(values) == 8:
        corners = np.reshape(values, (4, 2))
        return [*corners.min(0), *np.ptp(corners, axis=0)]
    return values if len(values) == 4 else None
