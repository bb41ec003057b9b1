import pytest


@pytest.fixture(params=["local"])
def site(request):
    """Each test here runs once for each backend."""
    return request.getfixturevalue(request.param)
