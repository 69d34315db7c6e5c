"""The experiments of García Trillos, He and Li (arXiv 2107.13610), rerun. See docs/paper.md."""
