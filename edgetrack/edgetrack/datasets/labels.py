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
    order = [0, 1, 2, 3]
    for number, line in enumerate(_read_text(path).splitlines(), start=1):
        fields = _fields(line)
        if not fields or fields[0].startswith("#"):
            continue
        if not rows and not any(_is_number(field) for field in fields[:2]):
            order = _column_order(fields, f"{path}, line {number}")
        elif (box := _box(fields)) is not None:
            rows.append(box)
        else:
            raise EdgetrackError(f"{path}, line {number}: expected x,y,w,h or a polygon; got '{line[:60]}'.")
    if not rows:
        raise EdgetrackError(f"{path} holds no boxes.")
    boxes = np.array(rows)[:, order]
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


def _fields(line: str) -> list[str]:
    line = line.replace('"', "").strip()
    columns = line.replace(";", " ").split()
    # Where something else separates the columns, a comma between digits is a decimal mark.
    if len(columns) in (4, 8) and all(re.fullmatch(r"[^,]+(,\d+)?", column) for column in columns):
        return [column.replace(",", ".") for column in columns]
    return re.split(r"\s*[,;]\s*|\s+", line.rstrip(",; \t")) if line.strip(",; \t") else []


def _is_number(field: str) -> bool:
    return re.fullmatch(r"m?[-+]?[\d.]+(e[-+]?\d+)?|[-+]?nan", field, re.IGNORECASE) is not None


def _column_order(fields: list[str], where: str) -> list[int]:
    """A title says nothing of the columns; a header may."""
    names = [field.lower() for field in fields]
    if {"x2", "xmax", "right", "cx", "xc"} & set(names):
        raise EdgetrackError(f"{where}: the columns must be x,y,w,h with x,y at the top left.")
    places = [_COLUMN_NAMES.get(name, -1) for name in names]
    return [places.index(place) for place in range(4)] if sorted(places) == [0, 1, 2, 3] else [0, 1, 2, 3]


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
