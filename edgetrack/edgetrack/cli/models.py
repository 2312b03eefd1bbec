"""`edgetrack models`."""

_NOTES = {
    "d": "`edgetrack export NAME` downloads it.",
    "g": "Tested with generated weights only.",
    "n": "No confidence output: its state comes from the second stage.",
}


def models() -> None:
    """List the tracker families that export recognises."""
    from edgetrack.cli import display
    from edgetrack_export.catalogue import catalogue

    rows = []
    for family, parameters, macs, has_score in catalogue():
        origin = family.origin
        applies = family.download is not None, not origin.run_with_released, not has_score
        notes = " ".join(note for note, shown in zip(_NOTES, applies, strict=True) if shown)
        costs = f"{parameters / 1e6:.1f}", f"{macs / 1e9:.2f}"
        rows.append((family.name, *costs, notes, origin.licence, origin.published_at))
    table = display.table(("Family", "M weights", "GMAC", "Notes", "Licence", "Published at"), rows)
    for column in table.columns[3:]:
        column.justify = "left"
    # At its full width, since a folded name or address cannot be copied.
    table.width = display.out.measure(table, options=display.out.options.update_width(500)).maximum
    display.out.print(table)
    display.out.print("\nGMAC: billions of multiply-accumulates a frame.")
    for note, meaning in _NOTES.items():
        display.out.print(f"{note}: {meaning}")
