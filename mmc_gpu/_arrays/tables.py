"""Rows of several arrays, taken and joined together."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Self

from mmc_gpu._backends import Array, Backend


@dataclass
class Table:
    """Arrays that share their first axis."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Array) -> Self:
        if rows.dtype == bool:  # on a GPU every use of a mask is a scan and a wait
            rows = rows.nonzero()[0]
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __setitem__(self, rows: Array, other: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[rows] = getattr(other, field.name)

    @classmethod
    def concatenate(cls, backend: Backend, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(
            *(
                type(c[0]).concatenate(backend, c) if isinstance(c[0], Table) else backend.xp.concatenate(c)
                for c in columns
            )
        )
