"""The sizes of frame that are accepted. The command line reads these without loading OpenCV."""

MIN_FRAME_SIDE_PX = 16
MAX_FRAME_SIDE_PX = 16384
