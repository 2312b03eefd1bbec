"""Labelled footage and images, in the layouts that their publishers use."""
