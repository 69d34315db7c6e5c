"""Cluster points into the curves and surfaces they lie on, even where those cross."""
