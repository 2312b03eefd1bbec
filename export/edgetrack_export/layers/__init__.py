"""Building blocks that tracker families share."""
