"""`corpusflow export`: write a completed job's rows in another format, without running a model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from corpusflow.errors import InputError, UsageError
from corpusflow.formats.arrow_utils import combine_chunks, concat_strings, get_string_bytes
from corpusflow.formats.schemas import iter_leaf_names
from corpusflow.formats.writers.base import AnnotatedColumn, Writer
from corpusflow.formats.writers.registry import list_formats
from corpusflow.models.batching import map_ordered
from corpusflow.pipeline.checksums import compute_checksum
from corpusflow.pipeline.completed_output import READ_THREAD_COUNT, CompletedOutput
from corpusflow.pipeline.manifest import build_export_manifest, iter_sidecar_files
from corpusflow.pipeline.output_directory import MANIFEST_FILE, PLAN_FILE, is_corpusflow_file
from corpusflow.pipeline.word_counts import count_words, list_word_counts, sum_counts
from corpusflow.spec.output import Output
from corpusflow.storage.filesystem import delete_file, get_file_info, list_files, write_atomic
from corpusflow.storage.uris import (
    get_file_name,
    get_relative_path,
    join_location,
    redact_location,
    split_query,
)


@dataclass(frozen=True, kw_only=True)
class _Destination:
    """One file, or one directory of shards, and the columns that go into it."""

    location: str
    source: CompletedOutput
    annotated_columns: Sequence[AnnotatedColumn]


class Export:
    """An export of one completed job, or of several that are the sides of a parallel corpus.

    The constructor validates its arguments and writes nothing.

    Args:
        sources: Outputs in a table format, all with the same number of rows.
        output: The destination, the format and its settings.
        overwrite: Whether an earlier export may be replaced.
        on_progress: Called with a description of each step.

    Raises:
        UsageError: `sources` cannot be written as `output` asks.
        InputError: The sources have different numbers of rows.
    """

    def __init__(
        self,
        sources: Sequence[CompletedOutput],
        output: Output,
        overwrite: bool,
        on_progress: Callable[[str], None] = lambda _: None,
    ):
        self._output = output
        self._overwrite = overwrite
        self._on_progress = on_progress
        if output.writer_class.is_table_format:
            raise UsageError(f"The table format {output.format} is written by a job, not by an export.")
        _validate_parallel_sources(sources, output)
        for source in sources:
            _validate_source(source, output)
        self._destinations = _plan_destinations(sources, output)
        try:
            for destination in self._destinations:
                output.validate_annotated_columns(destination.annotated_columns)
            output.assign_bpe_codes(len(self._destinations))
        except ValueError as error:
            raise UsageError(f"{error}.") from None

    def write_frequencies(self) -> list[str]:
        """Write `WORD COUNT` lines, most frequent first: the vocabulary format of subword-nmt and fairseq.

        Returns:
            The locations written.
        """
        locations = [destination.location for destination in self._destinations]
        self._refuse_existing(locations)
        for location, counts in zip(locations, self._count_words(), strict=True):
            count_strings = combine_chunks(counts["count"]).cast(pa.string())
            lines = concat_strings(combine_chunks(counts["word"]), " ", count_strings, "\n")
            write_atomic(location, get_string_bytes(lines))
        return locations

    def write(self, *, shards: bool = False, merge_count: int = 0, joint: bool = False) -> list[str]:
        """Write the rows, and return the locations written.

        Args:
            shards: Write a directory with one file for each shard. A search format always does.
            merge_count: If positive, first learn BPE codes with this many merges, write them to
                `DESTINATION.codes`, and apply them.
            joint: Learn one set of codes for all destinations.
        """
        shards = shards or self._output.writer_class.is_search_format
        locations = [destination.location for destination in self._destinations]
        code_locations = []
        if merge_count:
            stems = [self._output.path] if joint else locations
            code_locations = [_add_suffix(stem, ".codes") for stem in stems]

        # Refuse whatever must be refused before anything is written.
        self._refuse_existing(code_locations)
        stale_locations = []
        if shards:
            for directory in locations:
                stale_locations += self._list_earlier_export(directory)
        else:
            self._refuse_existing(locations)

        output = self._output
        if merge_count:
            self._learn_bpe(code_locations, merge_count, joint)
            output = output.model_copy(update={"bpe": tuple(code_locations)})
        writers = self._create_writers(output)
        for location in stale_locations:
            delete_file(location)
        for destination, writer in zip(self._destinations, writers, strict=True):
            contents = self._encode_shards(destination, writer)
            if shards:
                self._write_shards(destination, contents)
            else:
                write_atomic(destination.location, contents)
        return code_locations + locations

    def _create_writers(self, output: Output) -> list[Writer]:
        """Return a writer for each destination, with that destination's BPE codes."""
        code_locations = output.assign_bpe_codes(len(self._destinations))
        writers = []
        for index, destination in enumerate(self._destinations):
            settings = output.model_copy(update={"bpe": code_locations[index : index + 1]})
            writers.append(settings.create_writer(destination.annotated_columns))
        return writers

    def _count_words(self) -> list[pa.Table]:
        """Return the word counts of each destination, over the whole corpus."""
        self._on_progress("Counting words")
        return [
            count_words(destination.source, writer.get_required_columns(), writer.extract_words)
            for destination, writer in zip(
                self._destinations, self._create_writers(self._output), strict=True
            )
        ]

    def _learn_bpe(self, code_locations: Sequence[str], merge_count: int, joint: bool) -> None:
        from corpusflow.formats.bpe import learn_bpe_codes  # Imports numba.

        count_tables = self._count_words()
        if joint:
            count_tables = [sum_counts(count_tables)]
        for location, counts in zip(code_locations, count_tables, strict=True):
            self._on_progress(f"Learning {merge_count:,} merges from {len(counts):,} words")
            write_atomic(location, learn_bpe_codes(list_word_counts(counts), merge_count))

    def _encode_shards(self, destination: _Destination, writer: Writer) -> Iterator[bytes]:
        """Yield the content of each shard.

        A table format may store one shard as several parts. They are encoded together, so that row ids are
        those that a job in this format would write.
        """
        source, columns = destination.source, writer.get_required_columns()
        shards = source.group_parts_by_shard()

        def encode_shard(shard_name: str) -> bytes:
            table = pa.concat_tables(source.read_table(part, columns) for part in shards[shard_name])
            return writer.encode(table, shard_name)

        file_name = get_file_name(destination.location)
        for number, content in enumerate(map_ordered(encode_shard, shards, READ_THREAD_COUNT), 1):
            self._on_progress(f"Writing {file_name}: shard {number:,} of {len(shards):,}")
            yield content

    def _write_shards(self, destination: _Destination, contents: Iterable[bytes]) -> None:
        """Write one file for each shard of the source, then the sidecar files and the manifest."""
        part_entries = []
        shards = destination.source.group_parts_by_shard()
        for (shard_name, parts), content in zip(shards.items(), contents, strict=True):
            file_name = shard_name + self._output.writer_class.suffix
            write_atomic(join_location(destination.location, file_name), content)
            part_entries.append(
                {
                    "name": file_name,
                    "rows": sum(part.row_count for part in parts),
                    "bytes": len(content),
                    "checksum": compute_checksum(content),
                }
            )
        manifest = build_export_manifest(destination.source.manifest, self._output, part_entries)
        for file_name, content in iter_sidecar_files(manifest):
            write_atomic(join_location(destination.location, file_name), content)

    def _refuse_existing(self, locations: Iterable[str]) -> None:
        if self._overwrite:
            return
        for location in locations:
            if get_file_info(location):
                raise UsageError(
                    f"{redact_location(location)} exists. Choose another name, or pass --overwrite."
                )

    def _list_earlier_export(self, directory: str) -> list[str]:
        """Return the files of an earlier export in `directory`, in the order in which to delete them."""
        if get_file_info(directory) or get_file_info(join_location(directory, PLAN_FILE)):
            raise UsageError(
                f"{redact_location(directory)} is a file or a job's output. Choose another name."
            )
        # The manifest goes first, since it marks the export as complete.
        names = sorted(
            list_files(directory, is_corpusflow_file, max_depth=1), key=lambda name: name != MANIFEST_FILE
        )
        locations = [join_location(directory, name) for name in names]
        self._refuse_existing(locations[:1])
        return locations


def _validate_parallel_sources(sources: Sequence[CompletedOutput], output: Output) -> None:
    if len({source.row_count for source in sources}) > 1:
        row_counts = ", and ".join(f"{source} has {source.row_count:,} rows" for source in sources)
        raise InputError(f"The sides are not parallel: {row_counts}.")
    if len(sources) > 1 and not output.writer_class.is_line_aligned:
        aligned_formats = ", ".join(list_formats(lambda cls: cls.is_line_aligned))
        raise UsageError(f"--with is for {aligned_formats} and frequencies, not {output.format}.")


def _validate_source(source: CompletedOutput, output: Output) -> None:
    """Raise UsageError unless `source` has every column that `output` needs."""
    if not source.has_tables:
        table_formats = ", ".join(list_formats(lambda cls: cls.is_table_format))
        raise UsageError(f"{source} holds {source.settings.format}. Export from {table_formats}.")
    if get_relative_path(output.path, source.location) is not None:
        raise UsageError(
            f"Export to a location outside {source}: readers of a dataset load every file in it."
        )
    for annotated in source.annotated_columns:
        for field in annotated.select_fields(output.get_required_fields()):
            if field not in annotated.field_columns:
                raise UsageError(f"{source} has no `{field}`. Add it to the job's `output.fields`.")
    if output.search.id is not None and output.search.id not in iter_leaf_names(source.schema):
        raise UsageError(f"{source} has no column `{output.search.id}`, which `search.id` names.")


def _plan_destinations(sources: Sequence[CompletedOutput], output: Output) -> list[_Destination]:
    """Give each annotated column its own destination, except in a search index, which combines them."""
    if output.writer_class.is_search_format:
        (source,) = sources
        return [_Destination(location=output.path, source=source, annotated_columns=source.annotated_columns)]
    sides = [(source, annotated) for source in sources for annotated in source.annotated_columns]
    side_names = [
        annotated.column if len(source.annotated_columns) > 1 else get_file_name(source.location)
        for source, annotated in sides
    ]
    if len(set(side_names)) < len(side_names):
        raise UsageError(f"The sides would have the same name: {', '.join(side_names)}. Rename a directory.")
    return [
        _Destination(
            location=_add_suffix(output.path, f".{side_name}" if len(sides) > 1 else ""),
            source=source,
            annotated_columns=[annotated],
        )
        for side_name, (source, annotated) in zip(side_names, sides, strict=True)
    ]


def _add_suffix(location: str, suffix: str) -> str:
    """Append `suffix` to the last segment of a path or URI, before any query string."""
    stem, query = split_query(location)
    return stem.rstrip("/") + suffix + query
