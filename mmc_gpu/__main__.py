"""`python -m mmc_gpu` is the `mmc-gpu` command."""

import gc


def command() -> int:
    """Imports make a great many lasting objects. Searching those for cycles would slow a small job."""
    gc.set_threshold(200_000)
    from mmc_gpu.cli import main

    try:
        return main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    raise SystemExit(command())
