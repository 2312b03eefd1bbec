"""A run's frames as CSV."""

import csv
from pathlib import Path

from msgspec.structs import astuple

from edgetrack_profiles.files import replacing
from edgetrack_profiles.runlog import CSV_FILE, FRAMES_FILE, FrameRecord, read_lines

_BOX = FrameRecord.__struct_fields__.index("box")


def write_csv(folder: Path) -> Path:
    """The log's fields, with the box in four columns. An unknown value is an empty cell."""
    names = FrameRecord.__struct_fields__
    with replacing(folder / CSV_FILE) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow((*names[:_BOX], "x", "y", "w", "h", *names[_BOX + 1 :]))
        for record in read_lines(folder / FRAMES_FILE, FrameRecord):
            record.state, record.event = _as_text(record.state), record.event and _as_text(record.event)
            values = astuple(record)
            writer.writerow((*values[:_BOX], *record.box, *values[_BOX + 1 :]))
    return folder / CSV_FILE


def _as_text(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return text if text[:1].isalpha() else f"'{text}"
