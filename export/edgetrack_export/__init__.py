"""Turns trained checkpoints into bundles. Runs on the workstation, and needs torch."""
