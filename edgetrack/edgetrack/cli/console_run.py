"""Wiring a source, the frame loop and its outputs together for `edgetrack run`."""

import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path

from edgetrack.cli.status import StatusLine, print_summary
from edgetrack_profiles import runlog
from edgetrack_profiles.errors import EdgetrackError
from edgetrack_profiles.summary import Statistics
from edgetrack_runtime.backends import open_backend, resolve_threads
from edgetrack_runtime.bundle import Bundle, read_bundle
from edgetrack_runtime.geometry import Box
from edgetrack_runtime.loop import Sink, stopping_on_signals, track_frames
from edgetrack_runtime.overlay import VideoSaver
from edgetrack_runtime.records import Recorder
from edgetrack_runtime.sources.base import Frame, Source
from edgetrack_runtime.sources.files import open_footage
from edgetrack_runtime.sources.live import open_camera, open_stream
from edgetrack_runtime.targets import Targets

VIDEO_FILE = "video.mp4"


@dataclass(frozen=True)
class RunOptions:
    bundle: Path
    camera: int | None
    video: str | None
    boxes: list[Box]
    out: str | None
    save_video: bool
    threads: int | None
    plain: bool
    backend: str | None


def run_on_console(options: RunOptions) -> None:
    if options.out and options.out != "-":
        runlog.check_unused(Path(options.out))
    bundle = read_bundle(options.bundle)
    with ExitStack() as stack:
        backend = stack.enter_context(closing(open_backend(bundle, options.backend, options.threads)))
        source = stack.enter_context(_open_source(options))
        if not options.boxes:
            raise EdgetrackError("Give the target's place in the first frame with --box x,y,w,h.")
        stop = stack.enter_context(stopping_on_signals(source))
        targets = Targets(bundle.manifest, backend, options.plain)
        recorder = Recorder(bundle.manifest, bundle.manifest.board.cache_bytes)
        frames = track_frames(source, targets, options.boxes, recorder, stop)
        # No file is made until the first frame and the boxes have proved good.
        if (first := next(frames, None)) is None:
            return
        sinks = _open_sinks(stack, options, _describe(options, bundle, source, backend.name), first[0])
        for frame, records in chain([first], frames):
            for sink in sinks:
                sink(frame, records)


def _open_source(options: RunOptions) -> Source:
    if options.video is None:
        return open_camera(options.camera or 0)
    return open_stream(options.video) if "://" in options.video else open_footage(Path(options.video))


def _describe(options: RunOptions, bundle: Bundle, source: Source, backend: str) -> runlog.RunInfo:
    manifest = bundle.manifest
    return runlog.RunInfo(
        started=datetime.now().astimezone().isoformat(timespec="seconds"),
        source=source.name,
        source_fps=source.fps,
        live=source.is_live,
        bundle=options.bundle.name,
        family=manifest.family,
        precision=manifest.precision,
        tokens=manifest.searches[0].layout.tokens,
        board=manifest.board,
        backend=backend,
        threads=resolve_threads(bundle, options.threads),
        plain=options.plain,
    )


def _open_sinks(stack: ExitStack, options: RunOptions, info: runlog.RunInfo, first: Frame) -> list[Sink]:
    """However the run ends, `stack` closes these and writes the summary."""
    statistics = Statistics()
    if options.out == "-":
        folder, log = None, runlog.FrameLog(sys.stdout.buffer)
    else:
        folder = runlog.new_run_folder(Path(options.out) if options.out else None)
        log = runlog.FrameLog(stack.enter_context((folder / runlog.FRAMES_FILE).open("xb")))
        runlog.write_json(info, folder / runlog.INFO_FILE)
    stack.callback(_finish, statistics, info, folder)
    sinks: list[Sink] = [lambda _, records: log.write(records), lambda _, records: statistics.add(records)]
    if folder and options.save_video:
        height, width = first.image.shape[:2]
        sinks.append(
            stack.enter_context(closing(VideoSaver(folder / VIDEO_FILE, info.source_fps, (width, height))))
        )
    if sys.stderr.isatty():
        sinks.append(stack.enter_context(closing(StatusLine(statistics))))
    return sinks


def _finish(statistics: Statistics, info: runlog.RunInfo, folder: Path | None) -> None:
    summary = statistics.summary(info)
    if folder:
        runlog.write_json(summary, folder / runlog.SUMMARY_FILE)
    print_summary(summary, folder)
