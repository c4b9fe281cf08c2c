import pytest
import tenacity

from corpusflow.storage import retry


@pytest.fixture(autouse=True)
def disable_backoff(monkeypatch):
    monkeypatch.setattr(retry, "_BACKOFF", tenacity.wait_none())
