"""Print docs/keys.md, from the schema of job files."""

import json
from collections.abc import Iterator
from typing import Any

from corpusflow.spec.loading import build_job_schema

Node = dict[str, Any]
_INTRODUCTION = """# Job-file keys

<!-- Made by `python scripts/write_keys.py > docs/keys.md`. Change the docstrings in corpusflow/spec. -->

Every key of every `kind` of job. One value may stand for a list of one.
[Jobs](jobs.md), [Training](training.md) and [The thesis](thesis.md) have examples.

For completion in an editor, run `corpusflow schema > job.schema.json` and start the job file with
`# yaml-language-server: $schema=job.schema.json`."""
_NAMES = {
    "string": "text",
    "integer": "whole number",
    "number": "number",
    "boolean": "`true`, `false`",
    "object": "mapping",
}
_MOST_SHOWN = 8


def leaves(node: Node) -> Iterator[Node]:
    """The node's alternatives, with those of a list's items."""
    inner = node.get("anyOf") or ([node["items"]] if "items" in node else [])
    yield from (leaf for each in inner for leaf in leaves(each)) if inner else [node]


def is_list(node: Node) -> bool:
    return "items" in node or any(map(is_list, node.get("anyOf", ())))


def values_of(node: Node) -> str:
    names = []
    for leaf in leaves(node):
        choices = leaf.get("enum") or [leaf["const"]] if leaf.keys() & {"enum", "const"} else []
        names += [f"`{choice}`" for choice in choices] or [_NAMES.get(leaf.get("type", ""), "")]
    return "list of " * is_list(node) + ", ".join(filter(None, dict.fromkeys(names)))


def default_of(node: Node) -> str:
    value = node.get("default")
    if value in (None, []) or isinstance(value, dict):
        return ""
    if isinstance(value, list):
        return f"`[{', '.join(map(str, value[:_MOST_SHOWN]))}{', …' * (len(value) > _MOST_SHOWN)}]`"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


class Page:
    """A section that several keys take is listed under the first."""

    def __init__(self) -> None:
        self._schema, self._first = build_job_schema(), dict[str, str]()

    def lines(self) -> Iterator[str]:
        yield _INTRODUCTION
        for job in map(self._section, self._schema["anyOf"]):
            kind = job["properties"].pop("kind")["const"]
            yield f"\n## `kind: {kind}`\n\n{job['description']}\n"
            yield "| Key | Values | Default | |\n|---|---|---|---|"
            yield from self._rows(job, "", kind)

    def _section(self, reference: Node) -> Node:
        return self._schema["$defs"][reference["$ref"].rpartition("/")[2]]

    def _rows(self, section: Node, prefix: str, kind: str) -> Iterator[str]:
        for name, node in section["properties"].items():
            key, about = prefix + name, node.get("description", "")
            default = "required" if name in section.get("required", ()) else default_of(node)
            inner = next((leaf for leaf in leaves(node) if "$ref" in leaf), None)
            if not inner:
                if node.get("type") != "null":
                    yield f"| `{key}` | {values_of(node)} | {default} | {about} |"
            elif inner["$ref"] in self._first:
                yield f"| `{key}` | {self._first[inner['$ref']]} | {default} | {about} |"
            else:
                self._first[inner["$ref"]] = f"as `{key}` of [`{kind}`](#kind-{kind})"
                if about := about or self._section(inner).get("description", ""):
                    yield f"| `{key}` | {'list of ' * is_list(node)}keys | {default} | {about} |"
                yield from self._rows(self._section(inner), f"{key}{'[]' * is_list(node)}.", kind)


if __name__ == "__main__":
    print(*Page().lines(), sep="\n")
