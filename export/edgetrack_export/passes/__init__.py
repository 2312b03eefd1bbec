"""Graph rewrites, each written once for every family."""
