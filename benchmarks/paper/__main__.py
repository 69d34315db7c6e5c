"""Rerun the paper's experiments, print their tables and verdicts as Markdown, and save their figures."""

from __future__ import annotations

import argparse
from pathlib import Path

from benchmarks.paper import (
    annulus,
    bottlenecks,
    comparison,
    convergence,
    density,
    dimensions,
    report,
    roofs,
    self_crossing,
    sweeps,
)
from benchmarks.paper.methods import COMPARABLE, RECOVERED, Plan

EXPERIMENTS = {
    "convergence": convergence.run,
    "dimensions": dimensions.spectrum,
    "annulus": annulus.run,
    "density": density.run,
    "bottlenecks": bottlenecks.run,
    "self-crossing": self_crossing.run,
    "angle": sweeps.angle,
    "noise": sweeps.noise,
    "size": sweeps.sample_size,
    "planes-lines": dimensions.planes_and_lines,
    "scenes": comparison.synthetic,
    "digits": comparison.digits,
    "roofs": roofs.run,
}
PAGE = Path(__file__).parents[2] / "docs" / "paper.md"
PAGE_FIGURES = ("convergence", "scenes")
DPI = 80


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one draw of each scene, and smaller grids")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--roofs", type=Path, metavar="FOLDER", help=".npz files with X in metres and y")
    parser.add_argument("--digits", type=Path, metavar="FILE", help="an .npz file with images X and digits y")
    parser.add_argument(
        "--figures", type=Path, default=Path("build/paper"), metavar="FOLDER", help="default: %(default)s"
    )
    parser.add_argument("--write", action="store_true", help="also refresh docs/paper.md and its figures")
    arguments = parser.parse_args(argv)
    if arguments.write and (arguments.quick or arguments.only):
        parser.error("--write needs the full run: drop --quick and --only.")
    if arguments.roofs and not any(arguments.roofs.glob("*.npz")):
        parser.error(f"There is no .npz file in {arguments.roofs}.")
    if arguments.digits and not arguments.digits.is_file():
        parser.error(f"There is no file {arguments.digits}.")
    return arguments


def write_page(sections: dict[str, report.Section], plan: Plan) -> None:
    reading = (
        f"Percentages are misclustering rates, averaged over {len(plan.seeds)} draws where a scene is drawn "
        f"more than once. Manifolds are *recovered* at {RECOVERED:.0%} or less, and rates within "
        f"{100 * COMPARABLE:g} points are *comparable*."
    )
    results = "\n\n".join([reading, *map(report.section_markdown, sections.values())])
    page = report.between_markers(PAGE.read_text(encoding="utf-8"), "results", results)
    page = report.between_markers(page, "verdicts", report.verdicts_markdown(list(sections.values())))
    PAGE.write_text(page, encoding="utf-8")
    for name in PAGE_FIGURES:
        if figure := sections[name].figure:
            figure.savefig(PAGE.with_name(f"paper-{name}.png"), dpi=DPI)


def main(argv: list[str] | None = None) -> None:
    arguments = parse(argv)
    plan = Plan(arguments.quick, arguments.roofs, arguments.digits)
    arguments.figures.mkdir(parents=True, exist_ok=True)
    sections = {}
    for name in arguments.only or EXPERIMENTS:
        section = sections[name] = EXPERIMENTS[name](plan)
        print(report.section_markdown(section), end="\n\n", flush=True)
        if section.figure:
            section.figure.savefig(arguments.figures / f"{name}.png", dpi=DPI)
    print(report.verdicts_markdown(list(sections.values())))
    if arguments.write:
        write_page(sections, plan)


if __name__ == "__main__":
    main()
