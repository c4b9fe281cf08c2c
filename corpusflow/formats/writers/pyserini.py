"""The `pyserini` output format."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pyarrow as pa

from corpusflow.formats.arrow_utils import concat_strings, get_string_bytes
from corpusflow.formats.writers.json_encoding import encode_json_objects
from corpusflow.formats.writers.search import SearchWriter


class PyseriniWriter(SearchWriter):
    """Writes a pretokenised `JsonCollection`."""

    suffix = ".jsonl"
    # Pyserini reads every JSON file in a directory as documents, and skips a document with empty contents.
    manifest_extras: ClassVar[Mapping[str, Any]] = {"id": "_manifest.json", "contents": ""}

    def encode_documents(self, ids: pa.Array, contents: pa.Array, texts: dict[str, pa.Array]) -> bytes:
        """Return one line for each document, with the keys `id` and `contents`."""
        return get_string_bytes(concat_strings(encode_json_objects({"id": ids, "contents": contents}), "\n"))
