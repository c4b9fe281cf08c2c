"""The input symbols and target actions of seq2seq variants."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusflow.models.seq2seq.actions import iter_lemma_actions, parse_actions
from corpusflow.models.seq2seq.examples import ExampleEncoder, compute_context_lengths
from corpusflow.models.seq2seq.gold import build_target_actions, extract_sentences
from tests.harness.seq2seq import make_config, make_treebank

FORMS = ["猫", "が", "手紙", "を", "書い", "た"]
words = st.text("あいう読む", min_size=1, max_size=8)


@given(words, words)
def test_lemma_actions_produce_the_lemma(form, lemma):
    [token] = parse_actions(iter_lemma_actions(form, lemma, list))
    assert (token.start, token.end) == (0, len(form))
    assert token.build_lemma(form) == lemma
    assert token.is_changed == (form != lemma)


@pytest.mark.parametrize(
    ("symbols", "context", "index", "expected", "context_lengths"),
    [
        ("char", 3, 2, "<w> 猫 <s> が <lc> 手 紙 <rc> を <s> 書 </w>", [3, 3]),
        ("worpheme", 3, 4, "<w> が 手紙 を <lc> 書 い <rc> た </w>", [3, 1]),
        ("char", 0, 4, "<w> <lc> 書 い <rc> </w>", [0, 0]),
    ],
)
def test_word_is_encoded_with_its_context(symbols, context, index, expected, context_lengths):
    example = ExampleEncoder(make_config("word2word", symbols, context=context)).encode_word(FORMS, index)
    assert " ".join(example.symbols) == expected
    assert compute_context_lengths([example]) == context_lengths


def test_sentence_is_encoded_as_subwords():
    encoder = ExampleEncoder(make_config("sent2sent", "bpe"), "#version: 0.2\n手 紙</w>\n")
    assert " ".join(encoder.encode_sentence(FORMS[1:4]).symbols) == "<w> が <s> 手紙 <s> を </w>"


def test_inserted_characters_are_not_normalised():
    gold = make_treebank([[("큰", "크+ㄴ", "ADJ"), ("ＡＢ", "ＡＢＣ", "X")]])
    [sentence] = extract_sentences(gold, preprocess=False)
    actions = build_target_actions(sentence, ExampleEncoder(make_config("sent2sent")))
    assert [token.build_lemma("큰ＡＢ") for token in parse_actions(actions)] == ["크+ㄴ", "ＡＢＣ"]


@pytest.mark.parametrize(("form", "lemma"), [("घोड़े", "घोड़ा"), ("कीकु", "कुकी"), ("की", "कीकी"), ("간", "가ㄴ")])
def test_target_actions_keep_combining_marks(form, lemma):
    [[word]] = extract_sentences(make_treebank([[(form, lemma, "NOUN")]]), preprocess=False)
    [token] = parse_actions(build_target_actions([word], ExampleEncoder(make_config("word2word"))))
    assert token.build_lemma(word.characters) == lemma


def test_preprocessing_drops_punctuation_and_numbers():
    sentence = [("３", "３", "NUM"), ("冊", "冊", "NOUN"), ("だ", "だ", "AUX"), ("。", "。", "PUNCT")]
    [remaining_words] = extract_sentences(make_treebank([sentence]), preprocess=True)
    assert [word.form for word in remaining_words] == ["冊", "だ"]


def test_length_target_counts_special_symbols():
    [sentence] = extract_sentences(make_treebank([[("冊", "冊", "NOUN")] * 6]), preprocess=False)
    actions = build_target_actions(sentence, ExampleEncoder(make_config("lenpred", "digits")))
    assert actions == ["+1", "+3", "<s>", "</w>"]
