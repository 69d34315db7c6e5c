"""What one call may ask of a GPU. Each launch or operation costs Python's time, and each kernel a compile."""

import pytest

pytestmark = pytest.mark.emulated


def count(job, **options):
    from benchmarks import kernel_report  # it needs the emulator

    return kernel_report.count(job, **options)


def test_a_town():
    counts = count("town, no count")
    assert counts.launches + counts.operations <= 900
    assert counts.waits <= 55
    assert counts.kernels <= 60
    assert counts.bytes_per_point <= 6000
    assert counts.phases <= 700
    assert counts.long_sorts <= 4


@pytest.mark.parametrize("job", ["50 topics", "50 topics that overlap"])
def test_an_embedding(job):
    counts = count(job, counts_traffic=False)
    assert counts.launches + counts.operations <= 5000
    assert ("eigenvectors" in counts.libraries) == ("overlap" in job)
