"""The rows below a text file's header, as numbers."""

from __future__ import annotations

from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mmc_gpu.io._layout import COMMENT_MARKS, REMARK, Layout
from mmc_gpu.io._numbers import PADDING, Notation
from mmc_gpu.io._rows import Rows, decoded, split
from mmc_gpu.io._safety import UnusableError

SPREADSHEET_ERROR = r"^(#N/A|#[A-Z/0]+[!?])$"
SUMMARY_WORDS = "totals?|sum|summe|gesamt|mean|average|median|count|min|max"
SUMMARY = rf"(?i)^\W*(.* totals?|sub-?totals?|{SUMMARY_WORDS})\W*$"
THREAD_BYTES = 2**21  # of a block, parsed by one thread at a time
SPATIAL_COLUMNS = 4  # x, y, z and a class; the rows of an embedding may be named by any word


class Body:
    """Reads `columns` block by block. `has_counts` says that each scan is headed by its number of points."""

    def __init__(self, layout: Layout, columns: list[int], notation: Notation, has_counts: bool) -> None:
        self.layout, self.columns, self.notation, self.has_counts = layout, columns, notation, has_counts
        numeric = np.flatnonzero(np.isfinite(layout.sample).any(axis=0)).tolist()
        self.numeric = sorted({*columns, *numeric})
        self.width, self.needed = layout.sample.shape[1], self.numeric[-1] + 1  # text may be left off the end
        self.claimed = 0  # points, by the counts read so far
        self.summaries: list[int] = []  # lines whose names say that they sum up others
        self.last_line = 0

    def read(self, block: bytes, lines: range) -> list[np.ndarray]:
        """The block's rows, in one or more parts."""
        if lines.start >= self.layout.first_line and (parts := self._read_regular(block, lines)):
            return parts
        rows = split(decoded(BytesIO(block)).read(), self.layout.delimiter, lines.start)
        rows = self._without_counts(rows) if self.has_counts else rows
        rows = rows[rows.lines >= self.layout.first_line]
        rows = rows[~self._are_comments(rows)]
        self._check_widths(rows)
        cells = rows.take(self.columns)
        values, wrong = self.notation.parse(cells)
        if wrong.any():
            at = int(wrong.argmax())
            complaint = self.notation.complaint(cells[at].as_py().strip(PADDING))
            raise UnusableError(f"line {rows.lines[at // len(self.columns)]}: {complaint}")
        self._note_summaries(rows)
        return [values.reshape(-1, len(self.columns))]

    def _read_regular(self, block: bytes, lines: range) -> list[np.ndarray] | None:
        """Several times as fast, for a block with one full row of plain numbers on every line; else None."""
        is_named = 0 not in self.numeric
        wanted = [f"f{column}" for column in self.columns]
        types = dict.fromkeys(wanted, pa.float64())
        types["f0"] = pa.string() if is_named else pa.float64()
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block),
                pyarrow.csv.ReadOptions(
                    column_names=[f"f{column}" for column in range(self.width)], block_size=THREAD_BYTES
                ),
                pyarrow.csv.ParseOptions(delimiter=self.layout.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    null_values=[],
                    decimal_point=self.notation.mark,
                    include_columns=list(types),
                ),
            )
        except pa.ArrowException:
            return None
        if table.num_rows != len(lines) or (is_named and _has_notable_name(table["f0"])):
            return None
        self.last_line = lines[-1]
        return [np.asarray(batch.to_tensor()) for batch in table.select(wanted).to_batches() if len(batch)]

    def _note_summaries(self, rows: Rows) -> None:
        self.last_line = int(rows.lines.max(initial=self.last_line))
        if 0 not in self.columns and len(self.columns) <= SPATIAL_COLUMNS:
            self.summaries += rows.lines[
                np.asarray(pc.match_substring_regex(rows.take([0]), SUMMARY))
            ].tolist()

    def _without_counts(self, rows: Rows) -> Rows:
        counts = {line: int(cell) for line, (cell,) in rows[rows.widths == 1].as_lists() if cell.isdecimal()}
        self.claimed += sum(counts.values())
        return rows[~np.isin(rows.lines, list(counts))]

    def _are_comments(self, rows: Rows) -> np.ndarray:
        """A line that begins with a comment mark is one, unless it is a whole row whose id begins so."""
        first = pc.ascii_ltrim(rows.take([0]), " \t")
        comments = np.logical_or.reduce([np.asarray(pc.starts_with(first, mark)) for mark in COMMENT_MARKS])
        if not comments.any():
            return comments
        comments &= ~np.asarray(pc.match_substring_regex(first, SPREADSHEET_ERROR))
        is_remark = np.asarray(pc.match_substring_regex(first, f"^{REMARK.pattern}"))
        whole = comments & ~is_remark & (rows.widths >= self.needed) & (rows.widths <= self.width)
        _, wrong = self.notation.parse(rows[whole].take(self.columns))
        comments[whole] = wrong.reshape(-1, len(self.columns)).any(axis=1)
        return comments

    def _check_widths(self, rows: Rows) -> None:
        wrong = rows.widths < self.needed
        for column in range(self.width, rows.widths.max(initial=0)):
            longer = rows.widths > column
            wrong[longer] |= np.asarray(pc.not_equal(pc.utf8_trim(rows[longer].take([column]), PADDING), ""))
            if wrong.any():
                break
        if wrong.any():
            line, width = rows.lines[wrong][0], rows.widths[wrong][0]
            raise UnusableError(f"line {line} has {width} columns where {self.width} are expected.")


def _has_notable_name(names: pa.ChunkedArray) -> bool:
    """Whether any may be a comment or a summary. Searching their joined text spares a call for each."""
    texts = pa.array([chunk.buffers()[2].to_pybytes() for chunk in names.chunks])
    return bool(pc.any(pc.match_substring_regex(texts, f"(?i)#|//|{SUMMARY_WORDS}")).as_py())
