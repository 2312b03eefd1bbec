"""`edgetrack export`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgetrack.builtin import BUILTIN_CHECKPOINT
from edgetrack_profiles.errors import EdgetrackError

if TYPE_CHECKING:
    from edgetrack_export.pipeline import Export

_TARGETS = "orin, orin-nano, orin-nx, agx-orin, pi4, pi5, cpu, or a board's TOML profile."


def export(
    target: Annotated[str, typer.Option(help=_TARGETS)],
    checkpoint: Annotated[
        Path | None,
        typer.Argument(metavar="[CHECKPOINT]", help="Trained weights; the built-in model if left out."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.etb", help="[default: CHECKPOINT-TARGET.etb]")
    ] = None,
) -> None:
    """Turn a checkpoint into a bundle for a board."""
    from edgetrack.cli import display
    from edgetrack_profiles.board import load_board
    from edgetrack_runtime.bundle import write_bundle

    board = load_board(target)
    checkpoint = checkpoint or BUILTIN_CHECKPOINT
    out = out or Path(f"{checkpoint.stem}-{Path(target).stem.lower()}.etb")
    if out.exists() and (out.suffix != ".etb" or out.is_dir()):
        raise EdgetrackError(
            f"{out} exists and is not a bundle, so it will not be replaced. Choose another --out."
        )

    from edgetrack_export.families import load_model
    from edgetrack_export.pipeline import export_model

    family, model = load_model(checkpoint)
    display.err.print(f"Loaded {checkpoint} as {family.name}")
    result = export_model(model, family.name, board, display.err.print)
    write_bundle(result.bundle, out)
    display.out.print(_account(result, out))


def _account(result: "Export", path: Path) -> str:
    from edgetrack_profiles.traffic import graph_bytes

    manifest = result.bundle.manifest
    search, board = manifest.searches[0], manifest.board
    ddr_mb = graph_bytes(search.cost.ddr_bytes_by_cache, board.cache_bytes) / 1e6
    lines = [
        f"Wrote {path}: {manifest.family} for {board.name}, {manifest.precision.upper()}",
        f"  size        {path.stat().st_size / 1e6:.2f} MB",
        f"  operations  {search.cost.macs / 1e6:.1f} million multiply-accumulates a frame",
        f"  DDR         {ddr_mb:.1f} MB a frame in the network (estimate)",
        f"  parity      within {result.parity_error:.1e} of PyTorch, on two templates and a whole track",
    ]
    if len(tokens := search.layout.tokens) > 1:
        lines.insert(3, f"  tokens      {' -> '.join(map(str, tokens))}")
    return "\n".join([*lines, f"Next: edgetrack run {shlex.quote(str(path))} --camera 0 --box x,y,w,h"])
