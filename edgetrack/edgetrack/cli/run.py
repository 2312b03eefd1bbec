"""`edgetrack run`."""

from pathlib import Path
from typing import Annotated

import typer

from edgetrack.builtin import BUILTIN_BUNDLE
from edgetrack.cli.options import BackendName, BundlePath, Plain, Threads, parse_size
from edgetrack_profiles.errors import EdgetrackError

DEFAULT_LISTEN = "127.0.0.1:8642"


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
    preview: Annotated[
        bool, typer.Option("--preview", help="Serve a page for choosing targets. [default: with no --box]")
    ] = False,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help=f"The page's address. [default: {DEFAULT_LISTEN}]"),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="A new or empty folder; - streams the lines. [default: runs/TIME]"),
    ] = None,
    save_video: Annotated[
        bool, typer.Option("--save-video", help="Write DIR/video.mp4 with the boxes.")
    ] = False,
    log_limit: Annotated[
        int, typer.Option(min=1, metavar="MIB", help="The most that the frames' log may hold.")
    ] = 1024,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="The camera's frame size.")] = None,
    fps: Annotated[float | None, typer.Option(help="The camera's frame rate.")] = None,
    threads: Threads = None,
    plain: Plain = False,
    backend: BackendName = None,
    embedder: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="An image model that judges template refresh.")
    ] = None,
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

    options = RunOptions(
        bundle=bundle or BUILTIN_BUNDLE,
        camera=camera,
        video=video,
        boxes=boxes,
        listen=listen or (DEFAULT_LISTEN if preview or not boxes else None),
        out=out,
        log_limit_bytes=log_limit << 20,
        save_video=save_video,
        threads=threads,
        plain=plain,
        backend=backend,
        size_px=size_px,
        fps=fps,
        embedder=embedder,
    )
    run_on_console(options)


def _parse_box(text: str) -> tuple[float, float, float, float]:
    try:
        left, top, width, height = map(float, text.replace(",", " ").split())
    except ValueError:
        raise EdgetrackError(f"--box needs four numbers, x,y,w,h; got '{text}'.") from None
    return left, top, width, height
