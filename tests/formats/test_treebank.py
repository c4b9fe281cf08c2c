"""The file formats of gold data and word lists."""

import lzma

import pytest

from corpusflow.errors import InputError
from corpusflow.formats.treebank import read_treebank
from corpusflow.formats.wordlist import read_wordlist
from tests.harness.jobs import write_file


def format_word_line(word_id, form, lemma="_", misc="_"):
    return f"{word_id}\t{form}\t{lemma}\tX\t_\t_\t_\t_\t_\t{misc}\n"


SENTENCE = format_word_line(1, "見", "見る", "SpaceAfter=No") + format_word_line(2, "た", "た")
CONLLU = f"{SENTENCE}\n{SENTENCE}\n"
MULTIWORD_SENTENCE = format_word_line("1-2", "du") + format_word_line(1, "de") + format_word_line(2, "le")


def read_columns(directory, content, file_name="gold.conllu"):
    return read_treebank(str(write_file(directory / file_name, content))).to_pydict()


def read_wordlist_rows(directory, content, file_name="words.tsv"):
    table = read_wordlist(str(write_file(directory / file_name, content)))
    return [tuple(row.values()) for row in table.to_pylist()]


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("gold.conllu", "\ufeff" + CONLLU),
        ("gold.conllu", f"\ufeff{SENTENCE}\n" * 2),
        ("gold.conllu", CONLLU.replace("\n", "\r\n")),
        ("gold.conllu", CONLLU.rstrip()),
        ("gold.conllu", CONLLU + "\n \n"),
        ("gold.conllu.xz", lzma.compress(CONLLU.encode())),
    ],
    ids=["bom", "concatenated", "crlf", "no-final-newline", "trailing-blank-lines", "xz"],
)
def test_conllu_is_read_however_it_was_saved(tmp_path, file_name, content):
    assert read_columns(tmp_path, content, file_name) == {
        "text": ["見た"] * 2,
        "tokens": [["見", "た"]] * 2,
        "lemmas": [["見る", "た"]] * 2,
        "pos": [["X", "X"]] * 2,
        "morphemes": [None] * 2,
    }


def test_multiword_token_is_one_token_and_an_empty_node_is_skipped(tmp_path):
    content = MULTIWORD_SENTENCE + format_word_line("2.1", "x") + format_word_line(3, "pain", "pain")
    columns = read_columns(tmp_path, content)
    assert columns["text"] == ["du pain"]
    assert columns["tokens"] == [["du", "pain"]]
    assert columns["lemmas"] == [[None, "pain"]]


def test_declared_text_is_used_only_if_the_forms_concatenate_to_it(tmp_path, caplog):
    words = format_word_line(1, "a", misc="SpaceAfter=No") + format_word_line(2, "b")
    content = f"# text =a  b\n{words}\n# text = other\n{words}"
    assert read_columns(tmp_path, content)["text"] == ["a  b", "ab"]
    assert "gold.conllu, line 5: the words do not concatenate" in caplog.text


@pytest.mark.parametrize("line", ["tu\\\\o on", "\ufefftu\\\\o  on \r\n\r\n", "tuo on\ttu @@o on\t000\n"])
def test_seg_file_has_morphemes_in_either_notation(tmp_path, line):
    columns = read_columns(tmp_path, line, "a.seg")
    assert columns["text"] == ["tuo on"]
    assert columns["tokens"] == [["tuo", "on"]]
    assert columns["morphemes"] == [[["tu", "o"], ["on"]]]


def test_text_of_space_separated_words_has_no_spaces(tmp_path):
    assert read_columns(tmp_path, "本 を\n", "a.txt")["text"] == ["本を"]


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("a.seg", "on\ntu\\\\ on", "a.seg, line 2: a morpheme is empty"),
        ("a.seg", "on\ntuo\ttuo @@da", "a.seg, line 2: .*do not concatenate"),
        ("a.txt", "on\ntu\\\\o", r"a.txt, line 2: .*ending in \.seg"),
        ("a.txt", CONLLU, r"line 1: .*ending in \.conllu"),
        ("a.txt", "a b\n".encode("utf-16-le"), "not UTF-8"),
        ("a.conllu", CONLLU.replace("\t", " "), "line 1: expected a word id"),
        ("a.conllu", SENTENCE * 2, "line 3: a blank line is missing"),
        ("a.conllu", MULTIWORD_SENTENCE + SENTENCE, "line 4: a blank line is missing"),
        ("a.conllu", CONLLU.encode("cp932"), "not UTF-8"),
        ("a.conllu", "# only a comment\n", "no sentences"),
    ],
    ids=range(10),
)
def test_invalid_treebank_is_rejected_with_its_cause(tmp_path, file_name, content, message):
    with pytest.raises(InputError, match=message):
        read_columns(tmp_path, content, file_name)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff猫\r\n\r\n見\t見る\t\r\n犬\t\tNOUN",
        '# 動物など\n"猫"\t""\t""\n"見"\t"見る"\n"犬"\t""\t"NOUN"\n',
        "POS\tForm\tLemma\tCount\n\t猫\t\t3\n\t見\t見る\nNOUN\t犬\n",
    ],
    ids=["plain", "comment-and-quotes", "header"],
)
def test_word_list_may_omit_lemma_and_part_of_speech(tmp_path, content):
    expected = [("猫", None, None), ("見", "見る", None), ("犬", None, "NOUN")]
    assert read_wordlist_rows(tmp_path, content) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [("a\tb\tc\td", "line 1: expected a word"), ("見,見る,VERB\n", "separated by ','")],
)
def test_invalid_word_list_is_rejected_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_wordlist_rows(tmp_path, content)
