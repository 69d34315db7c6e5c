"""What an experiment returns, and how that reads as Markdown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Claim:
    text: str
    checks: dict[str, bool]  # each criterion in words, and whether it held

    @property
    def verdict(self) -> str:
        held = self.checks.values()
        return "reproduced" if all(held) else "partly" if any(held) else "not reproduced"


@dataclass(frozen=True)
class Section:
    title: str
    setup: str
    rows: Sequence[dict[str, object]]  # each maps the column headings to its cells
    claims: Sequence[Claim] = field(default_factory=list)
    figure: Figure | None = None


def percent(share: float) -> str:
    return f"{share:.1%}"


def table(rows: Sequence[dict[str, object]]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines: list[Sequence[object]] = [
        headings,
        ["---"] * len(headings),
        *([row.get(h, "") for h in headings] for row in rows),
    ]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def section_markdown(section: Section) -> str:
    blocks = [f"### {section.title}", section.setup, table(section.rows)]
    for claim in section.claims:
        checks = "\n".join(f"- {'Met' if held else 'Missed'}: {text}." for text, held in claim.checks.items())
        blocks.append(f"{claim.text}: **{claim.verdict}**.\n\n{checks}")
    return "\n\n".join(blocks)


def verdicts_markdown(sections: Sequence[Section]) -> str:
    claims = [claim for section in sections for claim in section.claims]
    rows: list[dict[str, object]] = [
        {
            "claim": c.text,
            "verdict": c.verdict,
            "criteria met": f"{sum(c.checks.values())} of {len(c.checks)}",
        }
        for c in claims
    ]
    return table(rows) if rows else ""


def between_markers(page: str, name: str, text: str) -> str:
    """The page with `text` in place of whatever stands between the two markers of that name."""
    start, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    before, _, rest = page.partition(start)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"The page has no {start} followed by {end}. Put them back where the text belongs.")
    return f"{before}{start}\n{text}\n{end}{after}"
