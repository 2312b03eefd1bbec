"""`edgetrack build`."""

from typing import Annotated

import typer

from edgetrack.builtin import BUILTIN_BUNDLE
from edgetrack.cli.options import BundlePath


def build(
    bundle: BundlePath = None,
    force: Annotated[
        bool, typer.Option("--force", help="Build again, even if the engines are cached.")
    ] = False,
) -> None:
    """Build and test a bundle's TensorRT engines ahead of its first run."""
    from contextlib import closing

    from edgetrack.cli import display
    from edgetrack_runtime.backends.tensorrt_gpu import TensorRtBackend
    from edgetrack_runtime.bundle import read_bundle

    loaded = read_bundle(bundle or BUILTIN_BUNDLE)
    with display.step_line() as progress:
        backend = TensorRtBackend(loaded, progress, rebuild=force)
    with closing(backend):
        display.out.print(f"Engines for {backend.gpu}, by {backend.version}:")
        for name, path in backend.paths.items():
            outcome = "built and self-tested" if name in backend.built else "already built"
            display.out.print(f"  {name}: {outcome}, {path if path.exists() else 'but not cached'}")
