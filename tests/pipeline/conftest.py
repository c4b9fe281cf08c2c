import pytest


@pytest.fixture(params=["local", "ray"])
def executor(request):
    """Each value of `resources.executor` but `auto`, for `run_job`. Ray is started only for "ray"."""
    if request.param == "ray":
        request.getfixturevalue("ray_cluster")
    return request.param
