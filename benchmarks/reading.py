"""Time `read_points` on text files, beside pandas, which is told the layout.

python -m benchmarks.reading --points 2e6
"""

import argparse
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from mmc_gpu import datasets, io


def tables(n):
    """A file's name, its table, and the arguments with which pandas writes and reads it."""
    scan = pd.DataFrame(datasets.town(n)[0].round(3), columns=list("xyz"))
    coloured = scan.assign(red=120, green=95, blue=80)
    names = pd.DataFrame({"name": [f"kerb {row}" for row in range(len(scan))]})
    vectors = pd.DataFrame(np.random.default_rng(0).normal(size=(n // 100, 384)).astype(np.float32))
    yield "commas.csv", scan, {}
    yield "spaces_and_colours.xyz", coloured, {"sep": " "}
    yield "decimal_commas.csv", scan, {"sep": ";", "decimal": ","}
    yield "quoted_names.csv", names.join(scan), {"quoting": 2}
    yield "commas_in_names.csv", (names + ", north").join(scan), {}
    yield "embedding.csv", vectors, {}


def seconds(work):
    return min(timeit.repeat(work, number=1, repeat=3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=float, default=2e6)
    print("| file | MB | mmc_gpu, s | pandas, s | ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, table, style in tables(int(parser.parse_args().points)):
            path = Path(folder, name)
            table.to_csv(path, index=False, **style)
            ours, peer = seconds(partial(io.read_points, path)), seconds(partial(pd.read_csv, path, **style))
            size = path.stat().st_size / 1e6
            print(f"| `{name}` | {size:.0f} | {ours:.2f} | {peer:.2f} | {ours / peer:.1f} |")
