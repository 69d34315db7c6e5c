"""`python -m mmc_gpu` is the `mmc-gpu` command."""

from mmc_gpu.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
