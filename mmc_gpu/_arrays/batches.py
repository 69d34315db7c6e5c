"""Cut rows into batches that bound the memory of temporaries."""

from __future__ import annotations

from collections.abc import Iterator

from mmc_gpu._backends import Backend

# A small share of free memory: tens of megabytes on a laptop, near its caches, and hundreds on a large GPU.
_SHARE_OF_FREE_MEMORY = 1 / 256
_SMALLEST_BUDGET = 2**22  # bytes; a job below this is not worth asking about memory


def batches(backend: Backend, count: int, row_bytes: int) -> Iterator[slice]:
    """Consecutive slices over `count` rows, each of which needs `row_bytes` of temporaries."""
    budget = _SMALLEST_BUDGET
    if count * row_bytes > budget:
        budget = max(budget, int(backend.free_bytes() * _SHARE_OF_FREE_MEMORY))
    step = max(1, budget // row_bytes)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def require_memory(backend: Backend, count: int, bytes_per_point: float) -> None:
    needed, free = count * bytes_per_point, backend.free_bytes()
    if needed > free:
        raise MemoryError(
            f"{count:,} points need about {needed / 2**30:.1f} GiB and {free / 2**30:.1f} GiB is free. "
            "Free some memory or raise the container's limit, thin the points, "
            "or cluster a survey in tiles (--tiled)."
        )
