import pytest
from criterion_helpers import PaddleFramework, TorchFramework


@pytest.fixture(scope="session", params=[PaddleFramework, TorchFramework], ids=["paddle", "torch"])
def framework(request):
    """Each installed framework; the tests of a missing one are skipped."""
    return request.param()
