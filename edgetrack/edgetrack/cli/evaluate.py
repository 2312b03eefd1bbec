"""`edgetrack eval`."""

from pathlib import Path
from typing import Annotated

import typer

from edgetrack.cli.options import BackendName, BundlePath, Plain, Threads


def evaluate(
    data: Annotated[Path, typer.Option(metavar="DIR", help="Labelled sequences, at any depth.")],
    bundle: BundlePath = None,
    plain: Plain = False,
    threads: Threads = None,
    backend: BackendName = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Score a bundle on labelled footage: success AUC and precision."""
    import msgspec

    from edgetrack import Tracker, evaluation
    from edgetrack.cli import display
    from edgetrack.datasets.sequences import labelled_sequences

    sequences = labelled_sequences(data)
    frames = sum(len(sequence.boxes) for sequence in sequences if sequence.boxes is not None)
    with Tracker(bundle, threads, plain, backend) as tracker, display.progress_bar() as progress:
        task = progress.add_task("Tracking", total=frames)
        scores = [evaluation.evaluate(tracker, item, lambda: progress.advance(task)) for item in sequences]
    overall = evaluation.overall(scores)
    if json:
        print(msgspec.json.encode({"sequences": scores, "overall": overall}).decode())
        return
    rows = ((s.name, str(s.frames), f"{s.auc:.1f}", f"{s.precision:.1f}") for s in [*scores, overall])
    display.out.print(display.table(("Sequence", "Frames", "AUC", "Precision"), rows))
