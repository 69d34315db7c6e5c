"""Spectral clustering of any weighted graph."""
