"""Parse a shard into the rows to annotate, and count them. Nothing here needs a model."""

from dataclasses import replace

import pyarrow as pa

from corpusflow.formats.arrow_utils import ArrowColumn
from corpusflow.formats.readers.base import Chunk, ParsedRows, ReadOptions
from corpusflow.formats.readers.reading import FieldLocator, parse_chunk
from corpusflow.formats.schemas import concat_tables, get_text_column, serialise_schema
from corpusflow.formats.writers.base import Writer
from corpusflow.pipeline.commit_log import FileRangeStats
from corpusflow.pipeline.plan import get_read_options
from corpusflow.pipeline.rejected_rows import encode_rejected_rows
from corpusflow.pipeline.sentence_rows import SentenceRows
from corpusflow.pipeline.shards import Shard
from corpusflow.pipeline.validation import validate_columns
from corpusflow.spec.annotate import AnnotateJob


class ParsedShard:
    """The rows of a shard before annotation: its documents or, with `sentences: true`, their sentences.

    Attributes:
        file_ranges: The counts of each chunk, for the commit record.
        rejected_rows: The rejected rows of all chunks, as `encode_rejected_rows` returns them.
    """

    def __init__(self, shard: Shard, job: AnnotateJob, writer: Writer):
        """Parse `shard`, keeping the columns that both `job` and `writer` need."""
        options = get_read_options(job)
        parsed_chunks: list[tuple[Chunk, ParsedRows]] = []
        for chunk in shard.chunks:
            rows = parse_chunk(chunk, options)
            validate_columns(job, chunk, rows)
            table = rows.table.select(job.select_kept_columns(rows.table.schema.names))
            parsed_chunks.append((chunk, replace(rows, table=writer.select_input_columns(table))))

        self._is_table_format = writer.is_table_format
        self._documents = _concatenate_chunks(parsed_chunks, options)
        self._sentences = SentenceRows(self._documents, job.input.column[0]) if job.sentences else None
        self.file_ranges = self._count_chunks(parsed_chunks)
        self.rejected_rows = b"".join(
            encode_rejected_rows(chunk.source.name, rows.rejected_rows) for chunk, rows in parsed_chunks
        )

    def get_texts(self, column: str) -> ArrowColumn:
        """Return string (row_count,): the texts to annotate in one of `input.column`."""
        return self._sentences.texts if self._sentences else get_text_column(self._documents, column)

    def plan_parts(self) -> list[range]:
        """Return the rows of each part: at least one range, which is empty if the shard has no rows."""
        if self._sentences is None:
            return [range(len(self._documents))]
        # Other formats repeat no column but an id, and their generated ids assume one part per shard.
        return self._sentences.plan_parts() if self._is_table_format else [range(len(self._sentences.texts))]

    def build_table(self, rows: range) -> pa.Table:
        """Return the input columns for one of the ranges of `plan_parts`."""
        return self._sentences.build_table(rows) if self._sentences else self._documents

    def _count_chunks(self, parsed_chunks: list[tuple[Chunk, ParsedRows]]) -> list[FileRangeStats]:
        file_ranges = []
        previous_schema, document_rows = None, range(0)
        for chunk, rows in parsed_chunks:
            document_rows = range(document_rows.stop, document_rows.stop + len(rows.table))
            schema, output_row_count = rows.table.schema, len(document_rows)
            if self._sentences:
                schema = self._sentences.get_schema(schema)
                output_row_count = self._sentences.count_sentences(document_rows)
            should_record_schema = self._is_table_format and (
                previous_schema is None or schema != previous_schema
            )
            previous_schema = schema
            rejected = rows.rejected_rows
            undecodable_lines = [row.line for row in rejected if row.undecodable]
            file_ranges.append(
                FileRangeStats(
                    file=chunk.source.name,
                    first_line=chunk.first_line,
                    offset=chunk.offset,
                    line_count=rows.line_count,
                    input_row_count=len(document_rows),
                    output_row_count=output_row_count,
                    stored_bytes=chunk.stored_bytes,
                    input_schema=serialise_schema(schema) if should_record_schema else None,
                    rejected_count=len(rejected),
                    first_rejected=(rejected[0].line, rejected[0].cause) if rejected else None,
                    non_ascii_count=rows.non_ascii_line_count,
                    undecodable_count=len(undecodable_lines),
                    first_undecodable=undecodable_lines[0] if undecodable_lines else None,
                )
            )
        return file_ranges


def _concatenate_chunks(parsed_chunks: list[tuple[Chunk, ParsedRows]], options: ReadOptions) -> pa.Table:
    tables = []
    for chunk, rows in parsed_chunks:
        origin = FieldLocator(
            source=chunk.source, options=options, first_line=chunk.first_line, offset=chunk.offset
        )
        tables.append((rows.table, origin))
    table = concat_tables(tables)
    # A model is slow on many small arrays.
    return table.combine_chunks() if len(tables) > 1 and table.num_columns else table
