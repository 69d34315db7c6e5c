import pytest

from mmc_gpu.io import write_labels


@pytest.fixture(scope="module")
def client():
    tiled = pytest.importorskip("mmc_gpu.distributed", exc_type=ImportError)
    import distributed

    workers = tiled.LocalWorkers(2, "3GiB")
    with workers.start("cpu") as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    from tests.tiling.town import POINTS, QUARTER, TRUTH

    paths = [tmp_path_factory.mktemp("survey") / name for name in ("a.laz", "b.laz", "c.las", "d.laz")]
    for quarter, path in enumerate(paths):
        write_labels(path, POINTS[quarter == QUARTER], TRUTH[quarter == QUARTER] * 0)
    return paths
