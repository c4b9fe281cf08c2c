"""BPE, Moses' escapes, search terms and detokenisation, each against a reference implementation."""

import io
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import sacremoses
from hypothesis import given
from hypothesis import strategies as st
from subword_nmt.apply_bpe import BPE

from corpusflow.errors import InputError
from corpusflow.formats.arrow_utils import split_on_whitespace
from corpusflow.formats.bpe import BpeEncoder, learn_bpe_codes
from corpusflow.formats.detokenise import detokenise_line
from corpusflow.formats.writers.base import SearchOptions
from corpusflow.formats.writers.moses import escape_for_moses
from corpusflow.formats.writers.search_terms import TermFilter
from corpusflow.formats.writers.token_join import join_tokens, map_vocabulary

SYMBOLS = st.sampled_from(["a", "b", "雪", "🎂", "@", "</w>", "\0"])
WORDS = st.lists(SYMBOLS, min_size=1, max_size=9).map("".join)


@given(st.lists(WORDS, max_size=20), st.lists(WORDS, max_size=20), st.integers(1, 40))
def test_bpe_splits_words_as_subword_nmt_does(training_words, unseen_words, merge_count):
    codes = learn_bpe_codes(((word, 2) for word in [*training_words, "aa"]), merge_count)
    reference = BPE(io.StringIO(codes.decode()))
    words = training_words + unseen_words
    expected = [reference.segment(word) for word in words]
    assert BpeEncoder(codes, "codes").split_words(pa.array(words, pa.string())).to_pylist() == expected


@pytest.mark.parametrize(
    ("codes", "message"), [(b"a b 12\n", "not a file of"), (b"#version: 0.2\na b\nc\n", "line 3")]
)
def test_malformed_bpe_codes_are_refused(codes, message):
    with pytest.raises(InputError, match=message):
        BpeEncoder(codes, "codes")


@given(st.lists(st.sampled_from([*"&|<>'\"[]a雪", "&amp;", "&lt;"]), min_size=1).map("".join))
def test_escapes_match_sacremoses_and_can_be_undone(word):
    (escaped_word,) = escape_for_moses(pa.array([word])).to_pylist()
    assert escaped_word == sacremoses.MosesTokenizer().escape_xml(word)
    assert detokenise_line(escaped_word, moses=True) == word


@given(st.lists(st.none() | st.lists(WORDS | st.just("長" * 20), max_size=5), min_size=1))
def test_join_tokens_matches_str_join(rows):
    lists = pa.array([["sliced off"], *rows], pa.list_(pa.string()))[1:]
    columns = [map_vocabulary(lists), map_vocabulary(lists, pc.ascii_upper)]
    expected = [" ".join(f"{word}|{word.upper()}" for word in row or ()) for row in rows]
    assert join_tokens(lists, columns, column_separator="|").to_pylist() == expected


def test_every_cjk_letter_is_folded_as_nfkc_folds_it():
    words = [chr(code_point) for code_point in range(0x3000, 0xA000) if chr(code_point).isalpha()]
    terms = TermFilter(SearchOptions(stop_words=["何"])).extract_terms(pa.array([[word] for word in words]))
    assert terms.to_pylist() == [unicodedata.normalize("NFKC", word).replace("何", "") for word in words]


@given(st.lists(st.none() | st.text(" \t\n\r\x1c\x85\xa0\u2028\u3000\u200b\ufeffa雪")))
def test_split_on_whitespace_matches_str_split(texts):
    expected = [None if text is None else text.split() for text in texts]
    assert split_on_whitespace(pa.array(texts, pa.string())).to_pylist() == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("本 を 読@@ ん だ 。\n", "本を読んだ。"),
        ("New Yo@@ rk で Windows 10 を 買う", "New YorkでWindows 10を買う"),
        ("Wi - Fi ( 無線 ) は 50 % 。", "Wi-Fi(無線)は50%。"),
        ("「 Hello , world ! 」 と cafe\u0301 noir", "「Hello, world!」とcafe\u0301 noir"),
        ("ラー メン 々 &amp; 終わ@@", "ラーメン々&amp;終わ"),
    ],
)
def test_detokenising_keeps_only_the_spaces_between_latin_words(line, expected):
    assert detokenise_line(line) == expected
