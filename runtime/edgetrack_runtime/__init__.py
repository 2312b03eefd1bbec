"""Everything that runs on the device. Never imports torch, and knows no tracker family."""
