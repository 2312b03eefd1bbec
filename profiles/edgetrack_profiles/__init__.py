"""Boards, memory traffic, run logs and reports."""
