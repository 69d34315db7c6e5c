"""What one call may ask of a GPU. Each launch or operation costs Python's time, and each kernel a compile."""

import pytest

pytestmark = pytest.mark.emulated


def count(job, **options):
    from benchmarks import kernel_report  # it needs the emulator

    return kernel_report.count(job, **options)


@pytest.mark.parametrize("job", ["town, no count", "spinning scanner, no count", "two spheres"])
def test_curves_and_surfaces(job):
    counts = count(job)
    assert counts.launches + counts.operations <= 300
    assert counts.waits <= 25
    assert counts.phases <= 500
    assert counts.depth <= 30_000
    assert counts.bytes_per_point <= 5000
    assert counts.kernels <= 50
    assert counts.long_sorts == 1


@pytest.mark.parametrize(
    ("job", "most", "most_waits"), [("50 topics", 450, 35), ("50 topics that overlap", 1000, 60)]
)
def test_an_embedding(job, most, most_waits):
    counts = count(job, counts_traffic=False)
    assert counts.launches + counts.operations <= most
    assert counts.waits <= most_waits
    assert ("eigenvectors" in counts.libraries) == ("overlap" in job)
