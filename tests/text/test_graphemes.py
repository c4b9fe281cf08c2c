import itertools
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusflow.text.batch import TextBatch, make_text_batch
from corpusflow.text.char_table import load_char_table
from corpusflow.text.graphemes import ROW_PADDING, decode_batch, decode_graphemes, get_identities
from tests.harness.texts import EDGE_CASE_STRINGS


def decode_text(text):
    return decode_batch(make_text_batch(pa.array([text])))


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(EDGE_CASE_STRINGS), max_size=12).map("".join))
def test_graphemes_are_unicode_clusters_and_single_spaces(text):
    runs = regex.findall(r"[\s\x1c-\x1f]|[^\s\x1c-\x1f]+", text)
    expected = [cluster for run in runs for cluster in regex.findall(r"\X", run)]
    spans = itertools.pairwise(decode_text(text).byte_offsets[ROW_PADDING : 1 - ROW_PADDING])
    assert [text.encode()[start:end].decode() for start, end in spans] == expected


@settings(max_examples=1000)
@given(
    st.lists(
        st.sampled_from(["あ".encode(), "𩸽".encode(), b"\xe0\x80", b"\xed\xa0", b"\x80"])
        | st.binary(max_size=2)
    )
)
def test_the_first_invalid_byte_is_the_one_that_python_finds(fragments):
    data = b"".join(fragments)
    try:
        data.decode()
        expected = -1
    except UnicodeDecodeError as error:
        expected = error.start
    batch = TextBatch(np.frombuffer(data, np.uint8), np.array([0]), np.array([len(data)]))
    assert (
        decode_graphemes(batch.data, batch.starts, batch.ends, load_char_table()).invalid_offset == expected
    )


@pytest.mark.parametrize(
    ("variant", "standard"),
    [
        ("ｶﾞｯｺｳ", "ガッコウ"),
        ("は\u309aん", "ぱん"),
        ("ＡＢ１", "AB1"),
        ("辻\U000e0100", "辻"),
        ("\u1100\u1161", "가"),
        ("👍🏽", "👍"),
        ("\u095c\u093e", "\u0921\u093c\u093e"),
    ],
)
def test_variant_spellings_have_the_same_char_ids_and_identities(variant, standard):
    actual, expected = decode_text(variant), decode_text(standard)
    assert actual.char_ids.tolist() == expected.char_ids.tolist()
    assert get_identities(actual).tolist() == get_identities(expected).tolist()


def test_char_ids_keep_spelling_marks_and_drop_optional_marks():
    char_ids = decode_text("ककाकेक्रर्कกกิกี่กี้").char_ids[ROW_PADDING:-ROW_PADDING]
    assert len(set(char_ids)) == len(char_ids) == 9
    assert decode_text("мо\u0301реبَ").char_ids.tolist() == decode_text("мореب").char_ids.tolist()


def test_every_flag_and_rare_character_has_its_own_identity():
    indicators = [chr(0x1F1E6 + index) for index in range(26)]
    flags = map("".join, itertools.product(indicators, indicators))
    text = " ".join([*flags, *map(chr, range(0x20000, 0x22000))])
    assert len(set(get_identities(decode_text(text)))) == len(text.split()) + 2  # padding and space


def test_every_character_has_the_identity_of_its_decomposition():
    # Excludes accents that stand alone, and Tibetan, whose composed letters are deprecated.
    characters = regex.findall(r"[^\p{Sk}\p{Tibetan}]", "".join(map(chr, range(0xD800))))
    composed = [character for character in characters if len(unicodedata.normalize("NFD", character)) > 1]
    # A vowel sign needs a base letter. With one more mark, Unicode has no character for the cluster.
    clusters = [
        f"क{character}" if unicodedata.category(character).startswith("M") else character
        for character in composed
    ]
    text = " ".join([*clusters, *(cluster + "\u20dd" for cluster in clusters if not "가" <= cluster <= "힣")])
    identities = get_identities(decode_text(text))
    np.testing.assert_array_equal(identities, get_identities(decode_text(unicodedata.normalize("NFD", text))))
    assert len(set(identities)) > len(clusters)
