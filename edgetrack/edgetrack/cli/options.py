"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

BundlePath = Annotated[
    Path | None, typer.Argument(metavar="[FILE.etb]", help="A bundle; the built-in model if left out.")
]
Threads = Annotated[int | None, typer.Option(help="Inference threads. [default: from the board profile]")]
Plain = Annotated[bool, typer.Option("--plain", help="Run the model's published loop and nothing more.")]
BackendName = Annotated[
    str | None,
    typer.Option("--backend", help="onnxruntime (CPU) or tensorrt. [default: from the board profile]"),
]
