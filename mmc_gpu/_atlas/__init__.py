"""Curves and surfaces, read as an atlas of patches."""
