"""Turning runs into something to read: an HTML page, and CSV."""
