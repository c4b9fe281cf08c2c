"""The Annotator's public methods, on the two bundled models of Japanese short words."""

import json
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import ANY

import pandas as pd
import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusflow
from corpusflow.errors import InputError, UsageError
from corpusflow.models.batching import BLOCK_BYTES
from tests.harness.jobs import SENTENCES, load_model, write_file
from tests.harness.texts import assert_row_invariants, edge_case_texts

# Each case has a text and all its tokens and lemmas. A null lemma is one that has two correct answers.
CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_bytes().splitlines()]


def parametrise_cases(key):
    """Run a test on each case that has `key`."""
    return pytest.mark.parametrize(
        "case", [case for case in CASES if key in case], ids=lambda case: case["id"]
    )


@pytest.fixture(scope="module", params=["ja", "ja-fast"])
def model_name(request):
    return request.param


@pytest.fixture(scope="module")
def annotator(model_name):
    return load_model(model_name)


def normalise_tokens(tokens):
    return [
        regex.sub(r"\p{Variation_Selector}", "", unicodedata.normalize("NFKC", token)) for token in tokens
    ]


@parametrise_cases("text")
def test_tokens_and_lemmas(model_name, annotator, case, tmp_path):
    if "dictionary" in case:
        dictionary = write_file(tmp_path / "words.txt", case["dictionary"])
        annotator = corpusflow.load(model_name, dictionary=dictionary)
    repeat_count = case.get("repeat", 1)  # A long text crosses the edges of the tagger's windows.
    text = case["text"] * repeat_count
    [row] = annotator.annotate([text]).to_pylist()
    assert row["tokens"] == case["tokens"] * repeat_count
    assert row["lemmas"] == [ANY if lemma is None else lemma for lemma in case["lemmas"]] * repeat_count
    assert_row_invariants(text, row)


@parametrise_cases("normalised_text")
def test_normalisation_does_not_change_boundaries(annotator, case):
    assert normalise_tokens(annotator.tokens(case["text"])) == annotator.tokens(case["normalised_text"])


@parametrise_cases("sentences")
def test_sentences(case):
    assert corpusflow.split_sentences([case["text"]])["text"].to_pylist() == case["sentences"]


@settings(max_examples=300)
@given(st.lists(edge_case_texts, max_size=6))
def test_text_is_unaltered_and_all_methods_agree(annotator, texts):
    table = annotator.annotate(texts)
    table.validate(full=True)
    for text, row in zip(texts, table.to_pylist(), strict=True):
        assert_row_invariants(text, row)
        assert annotator.tokens(text) == row["tokens"]
        assert annotator.lemmas(text) == row["lemmas"]
        assert annotator.pos(text) == row["pos"]
    for field in ("tokens", "lemmas", "pos"):
        expected_lines = [" ".join(values) for values in table[field].to_pylist()]
        assert annotator.lines(texts, field).decode().splitlines() == expected_lines


def test_lemmas_do_not_depend_on_whether_pos_is_requested(annotator):
    with_pos = annotator.annotate(SENTENCES, ["tokens", "lemmas", "pos"])
    assert annotator.annotate(SENTENCES, ["lemmas"])["lemmas"] == with_pos["lemmas"]
    assert with_pos["lemmas"] != with_pos["tokens"]


def test_row_is_the_same_in_any_block_and_thread(annotator):
    repeat_count = BLOCK_BYTES // len("".join(SENTENCES).encode()) + 2
    texts = SENTENCES * repeat_count
    expected = annotator.annotate(SENTENCES).to_pylist() * repeat_count
    with ThreadPoolExecutor(2) as pool:
        forward, backward = pool.map(annotator.annotate, [texts, texts[::-1]])
    assert forward["tokens"].num_chunks > 1
    assert forward.to_pylist() == expected
    assert backward.to_pylist() == expected[::-1]


@pytest.mark.parametrize(
    "arrow_type",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
    ids=str,
)
def test_null_stays_null_and_empty_stays_empty(annotator, arrow_type):
    array = pa.array(["前", "猫だ", None, ""], arrow_type)
    table = annotator.annotate(pa.chunked_array([array[1:], array[:0], array[:1]]))
    assert table["tokens"].to_pylist() == [["猫", "だ"], None, [], ["前"]]


def test_pos_tags(annotator):
    assert annotator.pos("本を読んだ。") == ["NOUN", "ADP", "VERB", "AUX", "PUNCT"]


def test_verb_that_is_not_in_the_lexicon_gets_its_base_form(annotator):
    assert "メモる" in annotator.lemmas("要点をメモった。")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (["tokens", "pos"], "本|NOUN を|ADP 読ん|VERB だ|AUX"),
        (["pos", "lemmas", "tokens"], "NOUN|本|本 ADP|を|を VERB|読む|読ん AUX|た|だ"),
        (["starts", "tokens", "ends"], "0|本|1 1|を|2 2|読ん|4 4|だ|5"),
        (["lemmas"], "本 を 読む た"),
    ],
)
def test_lines_writes_fields_in_the_given_order(annotator, fields, expected):
    lines = annotator.lines(["本を読んだ", None, "", "本を読んだ"], fields)
    assert lines.decode() == f"{expected}\n\n\n{expected}\n"


def test_lines_escapes_the_field_separator_only_if_there_are_several_fields():
    annotator = corpusflow.load("ja-fast", patterns=r"\S+")
    texts = ["| a|b &#124;"]
    assert annotator.lines(texts) == b"| a|b &#124;\n"
    assert annotator.lines(texts, ["tokens", "starts"]) == b"&#124;|0 a&#124;b|2 &amp;#124;|6\n"


def test_invalid_calls_name_their_cause(annotator):
    with pytest.raises(TypeError, match="one text"):
        annotator.annotate("猫")
    with pytest.raises(TypeError, match="one text, got list"):
        annotator.tokens(["猫"])
    with pytest.raises(InputError, match="lone surrogate"):
        annotator.tokens("猫\ud800")
    with pytest.raises(UsageError, match="no field 'lemma'"):
        annotator.annotate(["猫"], ["lemma"])
    with pytest.raises(UsageError, match=r"must include one of tokens, lemmas, pos, got \['starts'\]"):
        annotator.lines(["猫"], "starts")
    with pytest.raises(InputError, match="Text 2: byte 0xff"):
        annotator.annotate(pa.array([b"a", b"\xff"]).view(pa.string()))


@pytest.mark.parametrize(
    "texts",
    [
        {"text": ["猫だ"]},
        {"猫だ", "犬だ"},
        frozenset(["猫だ"]),
        pd.DataFrame({"text": ["猫だ"]}),
        pa.table({"text": ["猫だ"]}),
        pa.record_batch({"text": ["猫だ"]}),
    ],
    ids=lambda texts: type(texts).__name__,
)
def test_collection_that_is_not_a_sequence_of_texts_is_refused(texts):
    for function in (load_model().annotate, load_model().lines, corpusflow.split_sentences):
        with pytest.raises(TypeError, match=type(texts).__name__):
            function(texts)


@pytest.mark.parametrize("convert", [tuple, iter, pd.Series, pa.array])
def test_any_ordered_collection_of_texts_is_accepted(convert):
    assert load_model().lines(convert(["猫だ", "犬だ"])).decode() == "猫 だ\n犬 だ\n"


def test_extend_in_a_datasets_map():
    import datasets

    dataset = datasets.Dataset.from_dict({"id": [1, 2], "text": ["猫だ", None]})
    mapped = dataset.with_format("arrow").map(load_model().extend, batched=True).with_format(None)
    assert [(row["id"], row["tokens"]) for row in mapped] == [(1, ["猫", "だ"]), (2, None)]


def test_extend_in_ray_data_map_batches(ray_cluster):
    import ray.data

    dataset = ray.data.from_arrow(pa.table({"id": [1], "text": ["猫だ"]}))
    [row] = dataset.map_batches(load_model().extend, batch_format="pyarrow").take_all()
    assert (row["id"], row["tokens"]) == (1, ["猫", "だ"])


def test_extend_does_not_overwrite_a_column():
    with pytest.raises(UsageError, match="already has a column `pos`"):
        load_model().extend(pa.table({"text": ["猫"], "pos": [1]}))
