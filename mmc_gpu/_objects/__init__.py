"""From faces to things: the ground of a scan with z up, heights above it, and the objects on it."""
