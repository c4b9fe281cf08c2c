"""Parse the YAML of a job file or of a `--set` value, leaving every scalar as text."""

from typing import Any

import yaml

from corpusflow.errors import UsageError
from corpusflow.storage.uris import redact_message


class _JobFileLoader(yaml.SafeLoader):
    """A YAML loader for which a duplicate key is an error."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Build a dict. `SafeLoader` would silently keep the last value of a duplicate key."""
        seen_keys = set()
        for key_node, _ in node.value:
            key = str(key_node.value)
            if key in seen_keys:
                raise yaml.MarkedYAMLError(
                    problem=f"`{key}` is given twice", problem_mark=key_node.start_mark
                )
            seen_keys.add(key)
        return super().construct_mapping(node, deep)


# Pydantic converts the text to each key's type. YAML would read the directory 012 as 10, and `no` as false.
for _tag in ("timestamp", "bool", "int", "float"):
    _JobFileLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def parse_yaml(source: bytes | str, source_name: str) -> Any:
    """Return the document as dicts, lists, strings and None, or raise a `UsageError` naming `source_name`."""
    try:
        return yaml.load(source, _JobFileLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        message = f"{source_name}{line}: {error.problem}. This is not valid YAML."
        if error.context in ("while parsing a flow sequence", "while scanning an alias"):
            message += " Put quotes around a glob or a URI that contains `?`, `*` or brackets."
        raise UsageError(redact_message(message)) from None
    except yaml.YAMLError:
        raise UsageError(
            redact_message(f"{source_name} is not text in UTF-8 or UTF-16. Save it as UTF-8.")
        ) from None
