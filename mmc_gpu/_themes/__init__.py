"""Themes: the clusters of a graph of neighbours, for data with no thin structure."""
