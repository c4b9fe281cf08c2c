"""Convert a treebank into a variant's examples and their target actions."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.models.seq2seq.actions import (
    BOUNDARY,
    END,
    align_lemma,
    iter_lemma_actions,
    make_insert_action,
)
from corpusflow.models.seq2seq.examples import (
    Example,
    ExampleEncoder,
    get_normalised_forms,
    get_normalised_text,
    iter_word_groups,
)
from corpusflow.text.batch import TextBatch, make_text_batch
from corpusflow.text.graphemes import ROW_PADDING, Graphemes, decode_batch
from corpusflow.text.tokens import align_tokens


class Word(NamedTuple):
    """A gold token. Its `repr` is hashed into checkpoint names, so it and its fields cannot be renamed.

    Attributes:
        form: Its normalised text.
        lemma: The target: normalised where it is copied from `form`, and original text where it is inserted.
        characters: The original text of each character of `form`.
        written_lemma: The original text of the lemma.
        after_space: Whether it does not directly follow the previous token.
    """

    form: str
    lemma: str
    characters: tuple[str, ...]
    written_lemma: str
    after_space: bool


Sentence = list[Word]


class GoldExample(NamedTuple):
    """An example, the words that it must produce, and the index of their sentence."""

    example: Example
    words: Sequence[Word]
    sentence_index: int


def extract_sentences(gold: pa.Table, *, preprocess: bool) -> list[Sentence]:
    """Return the non-empty sentences of a table from `read_treebank`. A missing lemma is the word itself.

    With `preprocess`, punctuation and Arabic numbers are dropped.
    """
    batch, graphemes, tokens = align_tokens(gold)
    texts, lemmas, tags = (pc.list_flatten(gold[name]).to_pylist() for name in ("tokens", "lemmas", "pos"))
    lemmas = [lemma or text for lemma, text in zip(lemmas, texts, strict=True)]
    forms = get_normalised_forms(graphemes, tokens)
    targets = _build_target_lemmas(forms, lemmas)
    characters = _list_original_characters(batch, graphemes)
    starts, ends = tokens.starts.tolist(), tokens.ends.tolist()

    sentences = []
    for row_start, row_end in pairwise(tokens.row_offsets.tolist()):
        sentence = [
            Word(
                form=forms[index],
                lemma=targets[index],
                characters=tuple(characters[starts[index] : ends[index]]),
                written_lemma=lemmas[index],
                after_space=starts[index] != ends[index - 1],
            )
            for index in range(row_start, row_end)
            if not (preprocess and (tags[index] == "PUNCT" or forms[index].isdecimal()))
        ]
        if sentence:
            sentences.append(sentence)
    return sentences


def is_storable(normalised_text: str) -> bool:
    """Return whether a bundle can store the text. Some rare graphemes have ids that are not characters."""
    return normalised_text.isprintable()


def join_unspaced_words(words: Sequence[Word]) -> list[str]:
    """Return the raw text of `words`, as the spans between its spaces."""
    spans: list[str] = []
    for word in words:
        if word.after_space or not spans:
            spans.append(word.form)
        else:
            spans[-1] += word.form
    return spans


def iter_gold_examples(sentences: Sequence[Sentence], encoder: ExampleEncoder) -> Iterator[GoldExample]:
    """Yield an example for each word or, for a task on sentences, for each part of a sentence."""
    for sentence_index, sentence in enumerate(sentences):
        forms = [word.form for word in sentence]
        if encoder.config.is_word_level:
            for index, word in enumerate(sentence):
                yield GoldExample(encoder.encode_word(forms, index), [word], sentence_index)
            continue
        for group in iter_word_groups(forms):
            spans = join_unspaced_words(sentence[group]) if encoder.config.takes_raw_text else forms[group]
            yield GoldExample(encoder.encode_sentence(spans), sentence[group], sentence_index)


def extract_gold_examples(gold: pa.Table, encoder: ExampleEncoder) -> list[GoldExample]:
    """Return the examples of a table from `read_treebank`, preprocessed as the variant requires."""
    return list(iter_gold_examples(extract_sentences(gold, preprocess=encoder.config.preprocess), encoder))


def build_target_actions(words: Sequence[Word], encoder: ExampleEncoder) -> list[str]:
    """Return the actions that the decoder must produce for `words`, including the final END."""
    config = encoder.config
    if config.predicts_length:
        # It counts the characters, the boundaries between words, and the start and end symbols.
        length = str(sum(len(word.form) + 1 for word in words) + 1)
        symbols = list(length) if config.symbols == "digits" else [length]
        return [*map(make_insert_action, symbols), BOUNDARY, END]
    # A word-level task uses subwords only in the context.
    split_subwords = list if config.is_word_level else encoder.split_subwords
    actions: list[str] = []
    for word in words:
        target = word.lemma if config.predicts_lemmas else word.form
        actions += iter_lemma_actions(word.form, target, split_subwords)
    return [*actions, END]


def _build_target_lemmas(forms: Sequence[str], lemmas: Sequence[str]) -> list[str]:
    """Return each `Word.lemma`. Inserted text is not normalised, which would lose distinctions: ㄴ is ᄂ."""
    batch = make_text_batch(pa.array(lemmas, pa.large_string()))
    graphemes = decode_batch(batch)
    normalised_text = get_normalised_text(graphemes)
    characters = _list_original_characters(batch, graphemes)
    targets = []
    for form, (start, padded_end) in zip(forms, pairwise(graphemes.row_offsets.tolist()), strict=True):
        row = slice(start, padded_end - ROW_PADDING)
        normalised, original = normalised_text[row], characters[row]
        target = "".join(
            normalised[lemma_span] if are_equal else "".join(original[lemma_span])
            for are_equal, _, lemma_span in align_lemma(form, normalised)
        )
        targets.append(target if is_storable(target) else form)
    return targets


def _list_original_characters(batch: TextBatch, graphemes: Graphemes) -> list[str]:
    data = batch.data.tobytes()
    return [data[start:end].decode() for start, end in pairwise(graphemes.byte_offsets.tolist())]
