"""Writing files so that a failure never leaves half of one, caching them, and reading the kernel's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgetrack_profiles.errors import EdgetrackError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    if path.is_dir():
        raise EdgetrackError(f"{path} is a folder; give a file name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def cache_folder(name: str) -> Path:
    """Where files are kept that can be fetched or built again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "edgetrack", name)


def read_system_file(path: Path) -> str:
    """Empty if it cannot be read: such files come and go with kernels, rights and sleeping sensors."""
    try:
        return path.read_bytes().decode(errors="replace").strip()
    except (OSError, AttributeError):  # a sensor that answers EAGAIN is read as None
        return ""
