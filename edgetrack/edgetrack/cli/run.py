"""`edgetrack run`."""

from typing import Annotated

import typer

from edgetrack.builtin import BUILTIN_BUNDLE
from edgetrack.cli.options import BackendName, BundlePath, Plain, Threads
from edgetrack_profiles.errors import EdgetrackError


def run(
    bundle: BundlePath = None,
    camera: Annotated[int | None, typer.Option(min=0, max=99, help="A camera's number.")] = None,
    video: Annotated[
        str | None, typer.Option(help="A video file, a folder of images, or an RTSP address.")
    ] = None,
    box: Annotated[
        list[str] | None,
        typer.Option(metavar="x,y,w,h", help="A target in the first frame. Repeat for more."),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A new or empty folder; - streams the lines. [default: runs/TIME]"),
    ] = None,
    save_video: Annotated[
        bool, typer.Option("--save-video", help="Write DIR/video.mp4 with the boxes.")
    ] = False,
    threads: Threads = None,
    plain: Plain = False,
    backend: BackendName = None,
) -> None:
    """Track targets in a camera, a stream or a file."""
    if (camera is None) == (video is None):
        raise EdgetrackError("Give one source: --camera NUMBER or --video FILE_FOLDER_OR_URL.")
    if out == "-" and save_video:
        raise EdgetrackError("--save-video needs a folder to write to, and `--out -` has none.")
    boxes = [_parse_box(text) for text in box or []]

    from edgetrack.cli.console_run import RunOptions, run_on_console

    run_on_console(
        RunOptions(bundle or BUILTIN_BUNDLE, camera, video, boxes, out, save_video, threads, plain, backend)
    )


def _parse_box(text: str) -> tuple[float, float, float, float]:
    try:
        left, top, width, height = map(float, text.replace(",", " ").split())
    except ValueError:
        raise EdgetrackError(f"--box needs four numbers, x,y,w,h; got '{text}'.") from None
    return left, top, width, height
