import numpy as np
import pytest

from mmc_gpu.io import FileError, read_points

laspy = pytest.importorskip("laspy")


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 0), ("1.4", 6)], ids=["GeoTIFF", "WKT"])
def test_a_stated_coordinate_system_settles_whether_it_is_degrees(tmp_path, version, point_format):
    pyproj = pytest.importorskip("pyproj")

    def save(epsg, z):
        cloud = laspy.create(point_format=point_format, file_version=version)
        cloud.header.add_crs(pyproj.CRS(epsg))
        cloud.x, cloud.y, cloud.z = np.array([[10.0, 10.5], [63.0, 63.5], z])
        cloud.write(tmp_path / "in.las")
        return tmp_path / "in.las"

    with pytest.raises(FileError, match=r"are degrees.*EPSG:32632"):
        read_points(save(4326, [0, 1]))
    assert read_points(tmp_path / "in.las", cartesian=True).shape == (2, 3)
    assert read_points(save(32632, [0, 900])).shape == (2, 3)
