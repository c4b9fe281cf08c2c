"""Hive-partitioned Parquet, compared with `pyarrow.parquet.read_table`."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusflow.errors import UsageError
from corpusflow.formats.schemas import cast_to_schema, normalise_schema
from tests.harness.jobs import make_job, make_sentences, run_locally, run_to_table

TABLE = pa.table(
    {
        "text": ["雪", "雨", "風", "雲"],
        "site": ["a/b=c 100%", "日本+語", None, "7"],
        "year": pa.array([2023, None, 2024, -1], pa.int32()),
    }
)


@pytest.fixture
def dataset_directory(tmp_path):
    directory = tmp_path / "run=1" / "corpus"
    pq.write_to_dataset(TABLE, directory, partition_cols=["site", "year"])
    return directory


def assert_job_reads_like_pyarrow(paths, pyarrow_source, output_directory, **input_keys):
    expected = pq.read_table(pyarrow_source)
    expected = cast_to_schema(expected, normalise_schema(expected.schema))
    table = run_to_table(make_job(paths, output_directory, fields=["tokens"], **input_keys))
    assert table.drop_columns("tokens").equals(expected)


@pytest.mark.parametrize("piece_bytes", [10, 100_000])
def test_directory_keeps_null_escaped_and_integer_partitions(dataset_directory, tmp_path, piece_bytes):
    assert_job_reads_like_pyarrow(
        dataset_directory, dataset_directory, tmp_path / "out", piece_bytes=piece_bytes
    )
    assert pq.read_table(tmp_path / "out", columns=TABLE.column_names).sort_by("text") == TABLE.sort_by(
        "text"
    )


def test_subdirectory_has_only_the_partitions_below_it(dataset_directory, tmp_path):
    assert_job_reads_like_pyarrow(
        dataset_directory / "site=7", dataset_directory / "site=7", tmp_path / "out"
    )


def test_glob_and_list_have_the_partitions_of_the_whole_path(dataset_directory, tmp_path):
    paths = sorted(map(str, dataset_directory.glob("*/*/*.parquet")))
    assert_job_reads_like_pyarrow(dataset_directory / "site=*/*/*.parquet", paths, tmp_path / "glob")
    assert_job_reads_like_pyarrow(paths, paths, tmp_path / "list")


def test_partitions_in_s3_are_unescaped_once(dataset_directory, tmp_path, empty_bucket):
    for path in dataset_directory.rglob("*.parquet"):
        empty_bucket.put_object(f"in/{path.relative_to(dataset_directory)}", path.read_bytes())
    assert_job_reads_like_pyarrow(empty_bucket.get_uri("in"), dataset_directory, tmp_path / "directory")
    assert_job_reads_like_pyarrow(
        empty_bucket.get_uri("in/site=*/year=?*"), dataset_directory, tmp_path / "glob"
    )


def test_row_group_ranges_have_the_partitions_and_a_stored_column_takes_precedence(tmp_path):
    directory = tmp_path / "in/lang=ja/id=0"
    directory.mkdir(parents=True)
    pq.write_table(
        pa.table({"text": make_sentences(60), "id": range(60)}), directory / "a.parquet", row_group_size=5
    )
    table = run_to_table(make_job(tmp_path / "in", tmp_path / "out", piece_bytes=1000))
    assert table.select(["id", "lang"]).to_pydict() == {"id": list(range(60)), "lang": ["ja"] * 60}


def test_resume_is_refused_if_a_file_has_other_partition_values(dataset_directory, tmp_path):
    first_directory, *other_directories = sorted(dataset_directory.iterdir())
    run_locally(make_job(first_directory, tmp_path / "out"))
    with pytest.raises(UsageError, match=r"\.parquet has changed"):
        run_locally(make_job([first_directory, *other_directories], tmp_path / "out"))
