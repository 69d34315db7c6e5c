"""Curves and surfaces, read as an atlas of local fits."""
