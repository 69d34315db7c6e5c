"""The paper's graph."""
