"""Board profiles: what export and the runtime need to know about a target."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from edgetrack_profiles.errors import EdgetrackError

BOARDS_DIR = Path(__file__).parent / "boards"

Count = Annotated[int, msgspec.Meta(gt=0)]
Rate = Annotated[float, msgspec.Meta(gt=0)]


class Board(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    description: str = ""
    backend: Literal["onnxruntime", "tensorrt"] = "onnxruntime"
    threads: Count
    # The last cache before DDR, on the processor that runs the network.
    cache_bytes: Count
    peak_ddr_gb_s: Rate | None = None
    # Peak FP32 multiply-accumulates; it only ranks one graph against another.
    peak_gmac_s: Rate | None = None
    # Precisions that the board computes faster than FP32.
    fast_precisions: tuple[Literal["fp16", "int8"], ...] = ()


def board_names() -> list[str]:
    return sorted(path.stem for path in BOARDS_DIR.glob("*.toml"))


def load_board(target: str) -> Board:
    """The profile of a built-in board's name, or of a TOML file's path."""
    path = BOARDS_DIR / f"{target.lower()}.toml" if target.lower() in board_names() else Path(target)
    if not path.is_file():
        raise EdgetrackError(
            f"Unknown target '{target}'. Choose from {', '.join(board_names())}, or give a TOML profile."
        )
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=Board)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise EdgetrackError(f"{path} is not a valid board profile: {error}") from error
