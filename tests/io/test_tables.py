"""From a Parquet table to one with the results beside every column."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mmc_gpu import MultiManifoldClustering, datasets, io
from mmc_gpu.cli import main
from tests.themes.test_summaries import themes_of_topics

X, TRUTH = themes_of_topics()
X[1] = X[0]


def documents():
    n = len(X)
    columns = {
        "id": np.arange(n) + 2**60,
        "title": [f"$topic^ {topic} \\frac 話 =1+1\n" for topic in TRUTH],
        "seen": pa.array([datetime.datetime(2020, 1, 1)] * n, pa.timestamp("ns", "UTC")),
        "tags": [[{"name": "a"}], None] * (n // 2),
        "kind": pa.array(["x", "y"] * (n // 2)).dictionary_encode(),
        "Probability": np.arange(n) % 3 + 1,
        "embedding": [*X[:5].tolist(), None, *X[6:].tolist()],
    }
    return pa.table(columns).replace_schema_metadata({"owner": "someone"})


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(documents(), "docs.parquet", row_group_size=100)
    return lambda line: main(["cluster", *line.split(), *["--device", "cpu"] * ("--device" not in line)])


def test_every_column_is_kept_and_the_results_are_added(run, device, monkeypatch):
    monkeypatch.setattr("mmc_gpu.io._parquet_output.RUN_BYTES", 20_000)
    assert run(f"docs.parquet -o out.parquet --device {device}") == 0
    original, table = pq.read_table("docs.parquet"), pq.read_table("out.parquet")
    assert table.select(original.column_names).equals(original)
    assert table.schema.metadata == original.schema.metadata
    assert table.slice(5, 1).select(["ClusterID", "ClusterProbability", "ClusterLevel0"]).to_pylist() == [
        {"ClusterID": -1, "ClusterProbability": 0, "ClusterLevel0": -1}
    ]
    model = MultiManifoldClustering(device=device).fit(np.delete(X, 5, axis=0))
    found = {name[7:]: np.delete(table[name].to_numpy(), 5) for name in table.column_names[7:]}
    np.testing.assert_array_equal(found.pop("ID"), model.labels_)
    np.testing.assert_allclose(found.pop("Probability"), model.probabilities_, 1e-6)
    assert np.flatnonzero(found.pop("Duplicate") >= 0).tolist() == [0, 1]
    assert set(np.flatnonzero(found.pop("Exemplar"))) == set(model.exemplars_.flat)
    np.testing.assert_array_equal([*found.values()], model.levels_)


def test_a_second_run_in_place_replaces_only_its_own_columns(run):
    assert run("docs.parquet -o docs.parquet") == 0
    assert run("docs.parquet -o docs.parquet -k 3") == 0
    table = pq.read_table("docs.parquet")
    assert table.column_names.count("ClusterID") == 1
    assert set(table["ClusterID"].to_pylist()) == {-1, 0, 1, 2}
    assert table.select(range(7)).to_pylist() == documents().to_pylist()


def test_a_users_column_with_the_name_of_a_result_is_never_lost(run, capsys):
    pq.write_table(documents().append_column("ClusterID", [TRUTH]), "docs.parquet")
    assert run("docs.parquet -o docs.parquet") == 1
    assert "'ClusterID' has the name of a result" in capsys.readouterr().err
    np.testing.assert_array_equal(pq.read_table("docs.parquet")["ClusterID"], TRUTH)


@pytest.mark.parametrize("points", [X, datasets.make("two_spheres", 1000)[0]], ids=["embedding", "scan"])
def test_other_sources_give_a_table_that_reads_back(run, points):
    np.save("in.npy", points)
    assert run("in.npy -o out.parquet --extra-dims") == 0
    np.testing.assert_array_equal(io.read_points("out.parquet"), points)
    assert {"ClusterID", "ClusterProbability", "ClusterResidual"} < {*pq.read_schema("out.parquet").names}


def test_results_are_not_taken_for_coordinates(run):
    pq.write_table(pa.table({f"e{axis}": column for axis, column in enumerate(X.T)}), "wide.parquet")
    assert run("wide.parquet -o out.parquet") == 0
    np.testing.assert_array_equal(io.read_points("out.parquet"), X)


def test_a_column_may_weigh_the_rows(run):
    weights = np.where(TRUTH == 7, 9, 1)
    pq.write_table(documents().append_column("views", [weights]), "docs.parquet")
    assert run("docs.parquet -o out.npy --weights views") == 0
    assert np.array_equal(np.load("out.npy") == 0, TRUTH == 7)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("docs.parquet -o out.npy --weights title", "holds no numbers"),
        ("docs.parquet -o out.npy --weights embedding", "one column"),
        ("plain.npy -o out.npy --weights 1", "taken for a coordinate"),
        ("plain.npy -o out.parquet --color", "no colour"),
    ],
)
def test_what_cannot_be_done_is_named(run, capsys, line, message):
    np.save("plain.npy", abs(X))
    assert run(line) == 1
    assert message in capsys.readouterr().err


def test_only_parquet_holds_levels(tmp_path):
    with pytest.raises(io.FileError, match="cannot hold levels"):
        io.write_labels(tmp_path / "out.csv", X, TRUTH, levels=TRUTH[None])


def test_the_picture_names_each_cluster_by_its_text(run, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setattr("mmc_gpu._plot_themes.MOST_POINTS", 100)
    assert run("docs.parquet -o out.parquet --plot out.svg") == 0
    picture = (tmp_path / "out.svg").read_text()
    assert all(f"$topic^ {topic} " in picture for topic in range(12))


def test_old_style_times_and_footer_notes_survive(run, capsys):
    times = pa.array([datetime.datetime(9999, 12, 31)] * len(X), pa.timestamp("us"))
    table = documents().append_column("until", times)
    with pq.ParquetWriter("docs.parquet", table.schema, use_deprecated_int96_timestamps=True) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"late": "note"})
    assert run("docs.parquet -o out.parquet") == 0
    assert pq.read_table("out.parquet")["until"].to_pylist() == times.to_pylist()
    assert pq.read_metadata("out.parquet").metadata[b"late"] == b"note"
    assert run("docs.parquet -o docs.parquet") == 1
    assert "microsecond" in capsys.readouterr().err
