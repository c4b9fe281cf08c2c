"""Segment and lemmatise text. `corpusflow.load(name)` returns a model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from corpusflow.models.loading import load
    from corpusflow.pipeline.query import query_analyser
    from corpusflow.text.sentences import split_sentences

__version__ = "0.1.0"
__all__ = ["load", "query_analyser", "split_sentences"]

_MODULES_BY_PUBLIC_NAME = {
    "load": "corpusflow.models.loading",
    "query_analyser": "corpusflow.pipeline.query",
    "split_sentences": "corpusflow.text.sentences",
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that `corpusflow --help` imports neither numba nor Arrow."""
    if name in _MODULES_BY_PUBLIC_NAME:
        return getattr(import_module(_MODULES_BY_PUBLIC_NAME[name]), name)
    raise AttributeError(f"module 'corpusflow' has no attribute {name!r}")
