"""`edgetrack doctor`."""

import typer


def doctor() -> None:
    """Check the install, the cameras and the counters, and say how to fix each fault."""
    from edgetrack.checkup import check_everything
    from edgetrack.cli import display

    faults = 0
    for finding in check_everything():
        style = {"ok": "green", "note": "yellow", "fault": "bold red"}[finding.level]
        display.out.print(f"{finding.level:<6}", style=style, end="")
        display.out.print(f"{finding.subject:<12} {finding.text}")
        faults += finding.level == "fault"
    display.out.print(f"{faults} fault(s) to fix." if faults else "No faults.")
    raise typer.Exit(1 if faults else 0)
