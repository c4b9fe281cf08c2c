"""The other segmentation modes, through the bundled models of morphemes, syllables and long words."""

import json
import pickle
import unicodedata

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

import corpusflow
from corpusflow.errors import UsageError
from tests.harness.jobs import (
    SENTENCES,
    list_parts,
    load_model,
    make_job,
    replace_job,
    run_locally,
    run_to_table,
    write_file,
)
from tests.harness.texts import edge_case_texts

VIETNAMESE_TEXT = "Học sinh dùng máy tính."
syllable_texts = st.lists(
    st.sampled_from([*VIETNAMESE_TEXT.split(), *["Việt Nam", " "] * 3, *"\n\t\xa0\u2028,"])
).map("".join)


@pytest.mark.parametrize("model_name", ["cs", "vi", "ja-long"])
@settings(max_examples=150)
@given(st.lists(edge_case_texts | syllable_texts, max_size=4))
def test_text_is_unaltered_and_all_methods_agree(model_name, texts):
    annotator = load_model(model_name)
    table = annotator.annotate(texts)
    table.validate(full=True)
    for text, row in zip(texts, table.to_pylist(), strict=True):
        tokens = row["tokens"]
        assert [text[start:end] for start, end in zip(row["starts"], row["ends"], strict=True)] == tokens
        assert "".join(tokens).replace(" ", "") == "".join(text.split())
        assert all(len(values) == len(tokens) for values in row.values())
        assert annotator.tokens(text) == tokens
        expected_line = " ".join(token.replace(" ", "_") for token in tokens)
        assert annotator.lines([text]).decode() == f"{expected_line}\n"
        if model_name == "vi":
            assert all(token.split() == token.split(" ") for token in tokens)
            assert all(row["lemmas"])
            assert len(annotator.lines([text], "lemmas").decode().split()) == len(tokens)
        else:
            assert all(token.split() == [token] for token in tokens)
            assert ["".join(morphemes) for morphemes in row["morphemes"]] == tokens
            assert annotator.morphemes(text) == row["morphemes"]


def test_model_trained_on_a_word_list_accepts_running_text():
    text = "Učitelka řekla: „NEJKRÁSNĚJŠÍ dům stojí 1,5 milionu...“"
    words = ["Učitelka", "řekla", ":", "„", "NEJKRÁSNĚJŠÍ", "dům", "stojí", "1,5", "milionu", "...", "“"]
    annotator = load_model("cs")
    assert annotator.tokens(text) == words
    predicted = [[morpheme.lower() for morpheme in word] for word in annotator.morphemes(text)]
    assert predicted == [annotator.morphemes(word.lower())[0] for word in words]
    assert predicted[4][:2] == ["nej", "krás"]
    assert [predicted[7], predicted[9]] == [["1,5"], ["..."]]


def test_morphemes_keep_grapheme_clusters_whole_and_ignore_composition():
    [composed] = load_model("cs").morphemes("nejkrásnější")
    [decomposed] = load_model("cs").morphemes(unicodedata.normalize("NFD", "nejkrásnější"))
    assert [unicodedata.normalize("NFC", morpheme) for morpheme in decomposed] == composed
    assert not any(regex.match(r"\p{M}", morpheme) for morpheme in decomposed)


def test_vietnamese_word_contains_single_spaces_and_no_other_white_space():
    annotator = load_model("vi")
    assert annotator.tokens(VIETNAMESE_TEXT) == ["Học sinh", "dùng", "máy tính", "."]
    assert annotator.lemmas(VIETNAMESE_TEXT)[1:3] == ["dùng", "máy tính"]
    assert annotator.lines([VIETNAMESE_TEXT]).decode() == "Học_sinh dùng máy_tính .\n"
    assert annotator.tokens("học\nsinh học  sinh") == ["học", "sinh", "học", "sinh"]
    assert len(annotator.tokens(unicodedata.normalize("NFD", VIETNAMESE_TEXT))) == 4


def test_several_fields_in_a_line_keep_spaces_and_morphemes_inside_their_token():
    line = load_model("vi").lines([VIETNAMESE_TEXT], ["tokens", "starts"])
    assert line.decode() == "Học_sinh|0 dùng|9 máy_tính|14 .|22\n"
    line = load_model("ja-long").lines(["研究所だ"], ["morphemes", "tokens"], separator="|")
    assert line.decode() == "研究&#124;所|研究所 だ|だ\n"


def test_dictionary_and_protected_spans_apply_in_each_mode(tmp_path):
    content = "dùng máy\tsử dụng\nHọc sinh\t\tHọc sinh\nが研究\nje-li tak\n"
    dictionary = write_file(tmp_path / "words.txt", content)
    vietnamese, japanese, czech = (
        corpusflow.load(model_name, dictionary=dictionary) for model_name in ("vi", "ja-long", "cs")
    )
    assert vietnamese.tokens(VIETNAMESE_TEXT) == ["Học", "sinh", "dùng máy", "tính", "."]
    assert vietnamese.lemmas(VIETNAMESE_TEXT)[2] == "sử dụng"
    assert vietnamese.tokens("dùng\nmáy") == ["dùng", "máy"]
    assert japanese.tokens("彼が研究した")[1] == "が研究"
    assert japanese.morphemes("彼が研究した")[1] == ["が", "研究"]
    for annotator in (vietnamese, japanese, czech):
        assert annotator.tokens("web https://a.example/b?c=1 web")[1] == "https://a.example/b?c=1"


def test_morphemes_of_long_words_are_the_tokens_of_the_base_model():
    assert load_model("ja-long").morphemes("国立国語研究所に行く")[0] == ["国立", "国語", "研究", "所"]
    long_rows = corpusflow.load("ja-long", protect=False).annotate(SENTENCES)["morphemes"].to_pylist()
    short_rows = corpusflow.load("ja", protect=False).annotate(SENTENCES)["tokens"].to_pylist()
    assert [[morpheme for word in row for morpheme in word] for row in long_rows] == short_rows


def test_compound_model_can_be_pickled():
    assert pickle.loads(pickle.dumps(load_model("ja-long"))).tokens("国立国語研究所") == ["国立国語研究所"]


def test_job_writes_morphemes_with_lemmas_and_refuses_a_missing_field(tmp_path):
    corpus = write_file(tmp_path / "a.txt", "国立国語研究所で読んだ\n\n")
    job = make_job(corpus, tmp_path / "out", model="ja-long", fields=["tokens", "morphemes", "lemmas"])
    assert run_to_table(job).drop_columns("text").to_pydict() == {
        "tokens": [["国立国語研究所", "で", "読ん", "だ"], []],
        "morphemes": [[["国立", "国語", "研究", "所"], ["で"], ["読ん"], ["だ"]], []],
        "lemmas": [["国立国語研究所", "で", "読む", "た"], []],
    }
    with pytest.raises(UsageError, match=r"cs cannot \w+ `lemmas`"):
        run_locally(replace_job(job, model="cs"))


@pytest.mark.parametrize(
    ("model_name", "text", "output", "expected"),
    [
        ("ja-long", "研究所だ", {"format": "text", "fields": ["morphemes"]}, "研究//所 だ\n"),
        (
            "ja-long",
            "研究所だ",
            {"format": "text", "fields": ["morphemes"], "separator": "@@ "},
            "研究@@ 所 だ\n",
        ),
        ("ja-long", "研究所だ", {"format": "jsonl", "fields": ["morphemes"]}, '[["研究","所"],["だ"]]'),
        ("vi", VIETNAMESE_TEXT, {"format": "text", "fields": ["tokens"]}, "Học_sinh dùng máy_tính .\n"),
        ("vi", VIETNAMESE_TEXT, {"format": "moses", "fields": ["tokens", "lemmas"]}, " máy_tính|máy_tính "),
        (
            "vi",
            VIETNAMESE_TEXT,
            {"format": "conllu", "fields": ["tokens"]},
            "\tmáy tính" + "\t_" * 7 + "\tSpaceAfter=No\n",
        ),
    ],
)
def test_line_formats(tmp_path, model_name, text, output, expected):
    job = make_job(write_file(tmp_path / "a.txt", text), tmp_path / "out", model=model_name)
    run_locally(replace_job(job, output))
    assert expected in list_parts(tmp_path / "out")[0].read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("model_name", "text", "fields", "expected_terms"),
    [
        ("ja-long", "研究所だ。", ["tokens", "morphemes"], ["研究所", "だ", "研究", "所"]),
        ("ja-long", "研究所だ。", ["morphemes"], ["研究", "所", "だ"]),
        ("vi", VIETNAMESE_TEXT, ["tokens"], ["học_sinh", "dùng", "máy_tính"]),
    ],
)
def test_search_index_and_queries_have_the_same_terms(tmp_path, model_name, text, fields, expected_terms):
    corpus, output_directory = write_file(tmp_path / "a.txt", text), tmp_path / "out"
    run_locally(make_job(corpus, output_directory, model=model_name, output_format="pyserini", fields=fields))
    assert json.loads(list_parts(output_directory)[0].read_bytes())["contents"].split() == expected_terms
    assert corpusflow.query_analyser(output_directory)(text) == expected_terms
