"""What keeps a track on its target, for every family: verification, recovery and refresh."""
