"""`edgetrack run`."""

from typing import Annotated

import typer

from edgetrack.builtin import BUILTIN_BUNDLE
from edgetrack.cli.options import BackendName, BundlePath, Plain, Threads, parse_size
from edgetrack_profiles.errors import EdgetrackError


def run(
    bundle: BundlePath = None,
    camera: Annotated[
        int | None, typer.Option(min=0, max=99, help="A camera's number, as `edgetrack doctor` lists them.")
    ] = None,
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
    size: Annotated[str | None, typer.Option(metavar="WxH", help="The camera's frame size.")] = None,
    fps: Annotated[float | None, typer.Option(help="The camera's frame rate.")] = None,
    threads: Threads = None,
    plain: Plain = False,
    backend: BackendName = None,
) -> None:
    """Track targets in a camera, a stream or a file."""
    if (camera is None) == (video is None):
        raise EdgetrackError("Give one source: --camera NUMBER or --video FILE_FOLDER_OR_URL.")
    if out == "-" and save_video:
        raise EdgetrackError("--save-video needs a folder to write to, and `--out -` has none.")
    if camera is None and (size is not None or fps is not None):
        raise EdgetrackError("--size and --fps set a camera's mode; a file or a stream has its own.")
    if fps is not None and not 1 <= fps <= 1000:
        raise EdgetrackError(f"--fps must be from 1 to 1000, not {fps:g}.")
    size_px = None if size is None else parse_size(size)
    boxes = [_parse_box(text) for text in box or []]

    from edgetrack.cli.console_run import RunOptions, run_on_console

    bundle = bundle or BUILTIN_BUNDLE
    run_on_console(
        RunOptions(bundle, camera, video, boxes, out, save_video, threads, plain, backend, size_px, fps)
    )


def _parse_box(text: str) -> tuple[float, float, float, float]:
    try:
        left, top, width, height = map(float, text.replace(",", " ").split())
    except ValueError:
        raise EdgetrackError(f"--box needs four numbers, x,y,w,h; got '{text}'.") from None
    return left, top, width, height
