"""Where the built-in model lives."""

from pathlib import Path

BUILTIN_CHECKPOINT = Path(__file__).parent / "models" / "nano.safetensors"
BUILTIN_BUNDLE = Path(__file__).parent / "models" / "nano.etb"
