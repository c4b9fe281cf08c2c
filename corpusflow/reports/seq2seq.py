"""The report of a grid of sequence-to-sequence variants."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from corpusflow.errors import InputError, UsageError
from corpusflow.models.seq2seq.config import TASKS
from corpusflow.reports.rendering import render_page
from corpusflow.storage.files import read_bytes
from corpusflow.storage.filesystem import list_files
from corpusflow.storage.uris import join_location, redact_location

RESULT_FILE = "result.json"
RESULT_VERSION = 1

# From B117474 (2018), on release 2.2 of UD Japanese-GSD, with all of its training set.
PUBLISHED_SCORES = {
    "base-copying": 84.13,
    "base0": 96.95,
    "word2word-char30": 98.99,
    "sent2sent-char": 98.53,
    "sent2sent-bpe": 97.96,
    "segmentiser-char": 92.08,
    "segmentiser-bpe": 92.23,
    "segmentiser-bpe-maxratio2": 92.70,
    "lenpred-digits": 3.40,
    "lenpred-whole": 1.25,
    "joint-char": 92.08,
    "joint-char-maxratio2": 92.18,
    "joint-bpe": 91.74,
    "joint-bpe-maxratio2": 91.98,
}

# The content of one result file. `learning.curve` has a (loss, dev score) pair for each epoch.
Result = dict[str, Any]
Point = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class LineChart:
    """Named lines, whose coordinates are fractions of `x_range` and `y_range`."""

    lines: dict[str, list[Point]]
    x_range: tuple[float, float]
    y_range: tuple[float, float]


def read_results(directory: str) -> dict[str, Result]:
    """Return each variant's result, in the report's order. It is empty if `directory` is not a grid's."""
    results = {}
    for path in list_files(directory, lambda name: not name.startswith(("_", "part-")), max_depth=2):
        variant_name, _, file_name = path.partition("/")
        if file_name == RESULT_FILE:
            results[variant_name] = _read_result(join_location(directory, path))

    def get_sort_key(name: str) -> tuple[Any, ...]:
        config = results[name]["design"]
        task_index = list(TASKS).index(config["task"])
        return task_index, config["context"] > 0, config["symbols"], config["context"], name

    return {name: results[name] for name in sorted(results, key=get_sort_key)}


def get_primary_score(scores: Mapping[str, float]) -> float:
    """Return the score by which variants and epochs are compared, which is the first."""
    return next(iter(scores.values()))


def select_best_variants(results: Mapping[str, Result]) -> dict[str, str]:
    """Return, by task, the name of the first variant that has the best dev score."""
    best_names: dict[str, str] = {}
    for name in sorted(results, key=lambda name: -get_primary_score(results[name]["scores"]["dev"])):
        best_names.setdefault(results[name]["design"]["task"], name)
    return best_names


def render_seq2seq_report(directory: str, results: Mapping[str, Result]) -> bytes:
    """Return the HTML page for the results that `read_results` read from `directory`."""
    best_names = select_best_variants(results)
    word_results = [result for result in results.values() if result["design"]["task"] == "word2word"]
    # Variants train for different numbers of epochs, so compare contexts at the last that all reached.
    common_epoch = min((len(result["learning"]["curve"]) for result in word_results), default=0)
    return render_page(
        "variants.html",
        location=redact_location(directory),
        results=results,
        best_names=[best_names[task] for task in TASKS if task in best_names],
        published_scores=PUBLISHED_SCORES,
        get_primary_score=get_primary_score,
        context_chart=_build_context_chart(word_results, common_epoch) if word_results else None,
        common_epoch=common_epoch,
        learning_charts=_build_learning_charts(results, best_names),
    )


def _read_result(location: str) -> Result:
    try:
        result = json.loads(read_bytes(location))
        is_supported = result["format_version"] <= RESULT_VERSION
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{redact_location(location)} is corrupt. Train that variant again.") from None
    if not is_supported:
        raise UsageError(f"{redact_location(location)} is from a later corpusflow. Upgrade to read it.")
    return result


def _build_context_chart(results: Sequence[Result], epoch: int) -> LineChart:
    """Plot the dev score after `epoch` against the context length, with a line for each symbol type."""
    lines: dict[str, list[Point]] = defaultdict(list)
    for result in results:
        config = result["design"]
        _, dev_score = result["learning"]["curve"][epoch - 1]
        lines[config["symbols"] if config["context"] else "base0"].append((config["context"], dev_score))
    return _build_chart(lines)


def _build_learning_charts(
    results: Mapping[str, Result], best_names: Mapping[str, str]
) -> dict[str, LineChart]:
    """Plot the dev score against the epoch, by task. Of word2word, only the best and the published appear."""
    lines_by_task: dict[str, dict[str, list[Point]]] = defaultdict(dict)
    for name, result in results.items():
        config, curve = result["design"], result["learning"]["curve"]
        is_shown = config["task"] != "word2word" or name in (*PUBLISHED_SCORES, best_names["word2word"])
        if is_shown and curve and not config["maxratio"]:
            lines_by_task[config["task"]][name] = [
                (epoch, score) for epoch, (_, score) in enumerate(curve, 1)
            ]
    return {task: _build_chart(lines) for task, lines in lines_by_task.items()}


def _build_chart(lines: Mapping[str, Sequence[Point]]) -> LineChart:
    points = [point for line in lines.values() for point in line]
    x_min, x_max = _compute_axis_range([x for x, _ in points])
    y_min, y_max = _compute_axis_range([y for _, y in points])
    scaled_lines = {
        name: [((x - x_min) / (x_max - x_min), (y - y_min) / (y_max - y_min)) for x, y in line]
        for name, line in lines.items()
    }
    return LineChart(lines=scaled_lines, x_range=(x_min, x_max), y_range=(y_min, y_max))


def _compute_axis_range(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    return low, high if high > low else low + 1
