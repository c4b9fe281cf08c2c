"""The `elasticsearch` output format."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pyarrow as pa

from corpusflow.formats.arrow_utils import concat_strings, get_string_bytes
from corpusflow.formats.writers.json_encoding import encode_json_objects
from corpusflow.formats.writers.search import SearchWriter

_INDEX_MAPPING = {
    "mappings": {
        "dynamic": False,  # The original text is stored, but not searched.
        "properties": {"contents": {"type": "text", "analyzer": "whitespace"}},
    }
}


class ElasticsearchWriter(SearchWriter):
    """Writes request bodies for the bulk API, and the mapping with which to create the index."""

    suffix = ".ndjson"
    sidecar_files: ClassVar[Mapping[str, dict[str, Any]]] = {"_mapping.json": _INDEX_MAPPING}

    def encode_documents(self, ids: pa.Array, contents: pa.Array, texts: dict[str, pa.Array]) -> bytes:
        """Return an action line and a source line for each document."""
        # The terms take the key `contents`, so a text column of that name is stored as `text`.
        stored_texts = {"text" if name == "contents" else name: strings for name, strings in texts.items()}
        actions = encode_json_objects({"_id": ids})
        sources = encode_json_objects(stored_texts | {"contents": contents})
        return get_string_bytes(concat_strings('{"index":', actions, "}\n", sources, "\n"))
