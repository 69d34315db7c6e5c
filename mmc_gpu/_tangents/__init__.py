"""Manifolds of up to twelve dimensions that cross, in any number of axes."""
