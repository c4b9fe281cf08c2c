"""Fixtures shared by the cluster tests."""

import socket

import pytest


@pytest.fixture
def unresponsive_url():
    """A loopback URL whose port is reserved, but refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
