"""`edgetrack export`."""

import os
import shlex
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgetrack.builtin import BUILTIN_CHECKPOINT
from edgetrack_profiles.errors import EdgetrackError

if TYPE_CHECKING:
    from edgetrack_export.pipeline import Export
    from edgetrack_profiles.calibration import Calibration

_TARGETS = "orin, orin-nano, orin-nx, agx-orin, pi4, pi5, cpu, or a board's TOML profile."


class Precision(str, Enum):
    fp32 = "fp32"
    fp16 = "fp16"
    int8 = "int8"


def export(
    target: Annotated[str, typer.Option(help=_TARGETS)],
    checkpoint: Annotated[
        Path | None,
        typer.Argument(
            metavar="[CHECKPOINT]", help="A file, or a name from `edgetrack models`. [default: built-in]"
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.etb", help="[default: CHECKPOINT-TARGET.etb]")
    ] = None,
    family: Annotated[str | None, typer.Option(help="The family, where its keys cannot tell.")] = None,
    model: Annotated[str | None, typer.Option(metavar="MODULE:FUNCTION", help="Your own network.")] = None,
    calibrate: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Footage on which to find the cheapest safe graph.")
    ] = None,
    max_drop: Annotated[
        float | None, typer.Option(min=0, help="AUC points that may be lost. [default: 1.0]")
    ] = None,
    search_size: Annotated[int | None, typer.Option(metavar="PX", help="Use a smaller search crop.")] = None,
    tokens: Annotated[int | None, typer.Option(help="Keep this many search tokens.")] = None,
    prune_threshold: Annotated[
        float | None, typer.Option(help="Cut the token gates here, from 0 to 1.")
    ] = None,
    precision: Annotated[
        Precision | None, typer.Option(case_sensitive=False, help="Compute in this.")
    ] = None,
) -> None:
    """Turn a checkpoint into a bundle for a board."""
    from edgetrack.cli import display
    from edgetrack.datasets.sequences import find_sequences
    from edgetrack_profiles.board import load_board
    from edgetrack_runtime.bundle import write_bundle

    board = load_board(target)
    checkpoint = checkpoint or BUILTIN_CHECKPOINT
    out = out or Path(f"{checkpoint.stem}-{Path(target).stem.lower()}.etb")
    if out.exists() and (out.suffix != ".etb" or out.is_dir()):
        raise EdgetrackError(
            f"{out} exists and is not a bundle, so it will not be replaced. Choose another --out."
        )
    clips = find_sequences(calibrate, unlabelled=True) if calibrate else []
    if calibrate and not clips:
        raise EdgetrackError(f"{calibrate} holds no videos, image folders or labelled sequences.")

    # PyTorch's threads would spin while they wait, which is ruinous when another program holds a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from edgetrack_export.calibration import pipeline as calibration
    from edgetrack_export.calibration.variants import Steps
    from edgetrack_export.families import load_model
    from edgetrack_export.pipeline import export_model
    from edgetrack_export.tensorrt_check import check_for_tensorrt

    found, network = load_model(checkpoint, family, model)
    by_hand = Steps(search_size, tokens, prune_threshold, precision.value if precision else None)
    calibration.check_steps(network, found.name, by_hand)
    display.err.print(f"Loaded {checkpoint} as {found.name}")
    result = export_model(network, found.name, board, display.err.print)
    if clips or by_hand.is_lossy:
        with display.progress_bar() as bar:
            task = bar.add_task("Calibrating", total=100)

            def progress(doing: str, share: float) -> None:
                if not display.err.is_terminal and doing != bar.tasks[0].description:
                    display.err.print(f"Calibrating: {doing}")
                bar.update(task, description=doing, completed=min(round(100 * share), 100))

            result = calibration.calibrate(network, result, clips, by_hand, max_drop, progress)
    if board.backend == "tensorrt":
        display.err.print(check_for_tensorrt(result.bundle.graphs))
    write_bundle(result.bundle, out)
    if record := result.bundle.manifest.calibration:
        _print_trials(record)
    display.out.print(_account(result, out))


def _print_trials(record: "Calibration") -> None:
    from edgetrack.cli import display

    rows = [
        (
            trial.name,
            str(trial.tokens or "-"),
            f"{trial.macs / 1e6:.1f}",
            f"{trial.ddr_bytes / 1e6:.1f}",
            f"{trial.time_ms:.2f}",
            f"{trial.drop:.1f}±{trial.drop_error:.1f}",
            "-" if trial.confirmed_drop is None else f"{trial.confirmed_drop:.1f}",
            trial.verdict,
        )
        for trial in record.trials
    ]
    headers = "Graph", "Tokens", "MMAC", "DDR MB", "ms", "AUC lost", "Held back", "Verdict"
    display.out.print(display.table(headers, rows))
    display.out.print(
        f"On {record.frames} frames of {record.footage} footage. "
        f"Times are {record.time_method}; DDR is estimated.\n{record.conclusion}"
    )


def _account(result: "Export", path: Path) -> str:
    manifest = result.bundle.manifest
    search = manifest.searches[0]
    before = "" if manifest.precision == "fp32" else ", before lowering the precision"
    lines = [
        f"Wrote {path}: {manifest.family} for {manifest.board.name}, {manifest.precision.upper()}",
        f"  size        {path.stat().st_size / 1e6:.2f} MB",
        f"  operations  {search.cost.macs / 1e6:.1f} million multiply-accumulates a frame",
        f"  parity      within {result.parity_error:.1e} of PyTorch, on two templates and a track{before}",
    ]
    if len(tokens := search.layout.tokens) > 1:
        lines.insert(3, f"  tokens      {' -> '.join(map(str, tokens))}")
    return "\n".join([*lines, f"Next: edgetrack run {shlex.quote(str(path))} --camera 0 --box x,y,w,h"])
