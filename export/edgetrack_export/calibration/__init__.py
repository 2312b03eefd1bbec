"""Lossy steps, kept only as far as footage shows them to be safe."""
