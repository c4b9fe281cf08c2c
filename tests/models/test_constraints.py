"""The effect of the user's dictionary and patterns. The file formats are in formats/test_user_dictionary."""

import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusflow
from corpusflow.errors import InputError, UsageError
from corpusflow.models.bundle import load_bundle
from corpusflow.models.constraints import ConstraintOptions
from corpusflow.models.loading import create_annotator
from corpusflow.text.dictionary import DictionaryEntry
from tests.harness.jobs import load_model, write_file
from tests.harness.texts import assert_row_invariants, edge_case_texts, make_unknown_words

MARKER_LEMMA = "語"
load_cached_bundle = functools.cache(load_bundle)


def load_with_words(words, patterns=()):
    """Load ja-fast with a dictionary that gives MARKER_LEMMA to each token of each word."""
    entries = [
        DictionaryEntry(word.strip(), word.split(), [MARKER_LEMMA] * len(word.split()))
        for word in words
        if word.strip()
    ]
    options = ConstraintOptions(entries=entries, patterns=patterns)
    return create_annotator(load_cached_bundle("ja-fast"), options=options)


def load_with_dictionary(directory, content, model_name="ja-fast", file_name="words.txt", **options):
    return corpusflow.load(model_name, dictionary=write_file(directory / file_name, content), **options)


@given(
    st.lists(st.text("あいう", min_size=1, max_size=4), min_size=1, max_size=6),
    st.text("あいう", max_size=20),
)
def test_dictionary_matches_are_leftmost_longest(words, text):
    expected_spans, offset = [], 0
    while offset < len(text):
        length = max((len(word) for word in words if text.startswith(word, offset)), default=0)
        if length:
            expected_spans.append((offset, offset + length))
        offset += length or 1
    [row] = load_with_words(words).annotate([text]).to_pylist()
    tokens = zip(row["starts"], row["ends"], row["lemmas"], strict=True)
    assert [(start, end) for start, end, lemma in tokens if lemma == MARKER_LEMMA] == expected_spans


@pytest.mark.parametrize(
    ("word", "equivalent", "different"),
    [
        ("🎷", "🎷\ufe0f", "𠮷"),
        ("🇯🇵", "🇯🇵", "🇯🇲"),
        ("👩\u200d🔧", "👩🏽\u200d🔧", "👩\u200d🍳"),
        ("ल\u0921\u093cका", "ल\u095cका", "ल\u0921\u093cकी"),
        ("\u1eb9\u0301", "e\u0323\u0301", "\u1eb9\u0300"),
    ],
)
def test_word_matches_only_equivalent_grapheme_clusters(word, equivalent, different):
    annotator = load_with_words([word])
    assert annotator.lemmas(f"{word} {equivalent}") == [MARKER_LEMMA, MARKER_LEMMA]
    assert MARKER_LEMMA not in annotator.lemmas(different)


@settings(max_examples=200)
@given(st.lists(edge_case_texts, min_size=1, max_size=4), st.lists(edge_case_texts, max_size=3))
def test_invariants_hold_for_any_dictionary_and_patterns(texts, words):
    annotator = load_with_words([*words, texts[0][1:4], texts[-1][:2]], patterns=[r"\w..", r"\W*"])
    for text, row in zip(texts, annotator.annotate(texts).to_pylist(), strict=True):
        assert_row_invariants(text, row)
        assert annotator.lemmas(text) == row["lemmas"]


@pytest.mark.parametrize("model_name", ["ja", "ja-fast"])
def test_entry_forces_its_split_and_lemmas(tmp_path, model_name):
    content = "駐輪場\t\t駐 輪場\n取り置い\t取り置く\t取り 置い\nNew York\tnew york\nｶﾞｸ割\tｶﾞｸｾｲ割引\n"
    annotator = load_with_dictionary(tmp_path, content, model_name)
    text = "駐輪場に取り置いたNew Yorkのガク割"
    assert " ".join(annotator.tokens(text)) == "駐 輪場 に 取り 置い た New York の ガク割"
    assert annotator.lemmas(text)[4:] == ["置く", "た", "new", "york", "の", "ガクセイ割引"]


def test_entry_with_no_lemma_keeps_the_lemma_of_a_known_word_only(tmp_path):
    lemmas = load_with_dictionary(tmp_path, "読ん\nぽよぽよらっ\n").lemmas("ぽよぽよらったと読んだ")
    assert lemmas == ["ぽよぽよらっ", "た", "と", "読む", "た"]


def test_unknown_entry_that_shares_a_hash_with_a_known_word_gets_no_invented_lemma(tmp_path):
    # Enough words that one collides with the lexicon in the 16 bits that locate an entry.
    words = [f"{stem}らっ" for stem in make_unknown_words(60_000)]
    texts = [f"{word}た" for word in words]
    assert load_model().lemmas(f"{words[0]}た")[-2].endswith("らう")  # The model guesses from this ending.
    lemmas = load_with_dictionary(tmp_path, "\n".join(words)).annotate(texts, ["lemmas"])["lemmas"]
    assert [row[0] for row, word in zip(lemmas.to_pylist(), words, strict=True) if row[0] != word] == []


def test_dictionary_overrides_protected_spans(tmp_path):
    assert load_with_dictionary(tmp_path, "Kube\n").tokens("Kubernetes") == ["Kube", "rnetes"]


def test_mecab_dictionary_gives_tokens_and_lemmas(tmp_path):
    content = "ゾ彙っ,1,1,500,動詞,自立,*,*,五段・ラ行,連用タ接続,ゾ彙る,ゾイッ,ゾイッ\n"
    annotator = load_with_dictionary(tmp_path, content, file_name="user.csv")
    assert annotator.lemmas("昨日ゾ彙った") == ["昨日", "ゾ彙る", "た"]


def test_dictionary_encoding(tmp_path):
    content = "猫の手\tねこのて\n".encode("euc-jp")
    annotator = load_with_dictionary(tmp_path, content, dictionary_encoding="euc-jp")
    assert annotator.lemmas("猫の手も") == ["ねこのて", "も"]
    with pytest.raises(InputError, match="dictionary_encoding"):
        load_with_dictionary(tmp_path, content)
    with pytest.raises(UsageError, match="euc-xx"):
        load_with_dictionary(tmp_path, content, dictionary_encoding="euc-xx")


def test_patterns_are_leftmost_longest_and_anchored_to_their_row():
    annotator = corpusflow.load("ja-fast", patterns=[r"#\w+", r"^第\d+", r"#東京"])
    tokens = annotator.annotate(["猫", "第3回 #東京の朝 第3回"])["tokens"].to_pylist()
    assert tokens[1] == ["第3", "回", "#東京の朝", "第", "3", "回"]


def test_invalid_pattern_is_refused():
    with pytest.raises(UsageError, match="not a regular expression"):
        corpusflow.load("ja-fast", patterns="(")
