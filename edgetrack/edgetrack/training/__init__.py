"""Training for edgetrack's own family. Needs the `train` extra."""
