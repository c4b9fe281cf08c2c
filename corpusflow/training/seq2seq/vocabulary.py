"""Derive a variant's BPE codes, symbols, actions and known words from its training sentences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from corpusflow.formats.bpe import learn_bpe_codes
from corpusflow.models.edit_rules import normalise_kana
from corpusflow.models.seq2seq.actions import REQUIRED_ACTIONS
from corpusflow.models.seq2seq.config import Seq2SeqConfig
from corpusflow.models.seq2seq.examples import SPECIAL_SYMBOLS, ExampleEncoder
from corpusflow.models.seq2seq.gold import (
    Sentence,
    Word,
    build_target_actions,
    is_storable,
    iter_gold_examples,
    join_unspaced_words,
)
from corpusflow.models.seq2seq.known_words import AMBIGUOUS, UNCHANGED, KnownWords, hash_forms
from corpusflow.models.seq2seq.vocabulary import CHAR_ID_COUNT

# A word is looked up if at least this fraction of its occurrences have one lemma. An unseen word is not
# decoded if at least this fraction of the rare words with its last character are their own lemmas.
_CONFIDENCE_THRESHOLD = 0.98
_MAX_RARE_WORD_COUNT = 2


def learn_joint_bpe_codes(sentences: Sequence[Sentence], merge_count: int) -> str:
    """Return the text of a codes file that is learnt on words and lemmas together."""
    counts = Counter(text for sentence in sentences for word in sentence for text in (word.form, word.lemma))
    usable_counts = ((text, count) for text, count in counts.items() if is_storable(text) and " " not in text)
    return learn_bpe_codes(usable_counts, merge_count).decode()


def build_bundle_settings(
    config: Seq2SeqConfig, bpe_codes: str, sentences: Sequence[Sentence]
) -> dict[str, Any]:
    """Return a bundle's `settings`, but for `lemmas`. Checkpoint names depend on the order of the keys."""
    encoder = ExampleEncoder(config, bpe_codes)
    if config.takes_raw_text:
        span_counts = Counter(span for sentence in sentences for span in join_unspaced_words(sentence))
    else:
        span_counts = Counter(word.form for sentence in sentences for word in sentence)
    symbols = _collect_symbols(span_counts, encoder)
    return {
        "design": config._asdict(),
        "codes": bpe_codes,
        "symbols": [*SPECIAL_SYMBOLS, *sorted(symbols)],
        "bigrams": _collect_bigrams(span_counts, symbols, encoder) if config.bigrams else [],
        "actions": [*REQUIRED_ACTIONS, *sorted(_collect_actions(sentences, encoder) - set(REQUIRED_ACTIONS))],
    }


def build_known_words(sentences: Sequence[Sentence]) -> KnownWords:
    """Return the lookup table of the words in `sentences`."""
    # None stands for a lemma that equals its word.
    lemma_counts_by_form: dict[str, Counter[str | None]] = defaultdict(Counter)
    for sentence in sentences:
        for word in sentence:
            lemma = None if word.lemma == word.form else normalise_kana(word.written_lemma)
            lemma_counts_by_form[word.form][lemma] += 1

    lemma_indices: dict[str, int] = {}
    entries = []
    rare_counts, rare_inflected_counts = np.zeros(CHAR_ID_COUNT), np.zeros(CHAR_ID_COUNT)
    for form, lemma_counts in lemma_counts_by_form.items():
        [(lemma, count)] = lemma_counts.most_common(1)
        entry = UNCHANGED if lemma is None else lemma_indices.setdefault(lemma, len(lemma_indices))
        entries.append(entry if count >= _CONFIDENCE_THRESHOLD * lemma_counts.total() else AMBIGUOUS)
        if lemma_counts.total() <= _MAX_RARE_WORD_COUNT:
            rare_counts[ord(form[-1])] += 1
            if lemma is not None:
                rare_inflected_counts[ord(form[-1])] += 1

    keys = hash_forms(list(lemma_counts_by_form))
    order = keys.argsort()
    return KnownWords(
        keys=keys[order],
        entries=np.array(entries, np.int32)[order],
        counts=np.array([len(counts) for counts in lemma_counts_by_form.values()], np.int32)[order],
        inflects=(rare_inflected_counts > (1 - _CONFIDENCE_THRESHOLD) * rare_counts).astype(np.uint8),
        lemmas=list(lemma_indices),
    )


def _collect_symbols(span_counts: Counter[str], encoder: ExampleEncoder) -> set[str]:
    """Return every character, so that it may be dropped, and each longer symbol that recurs."""
    symbol_counts: Counter[str] = Counter()
    for span, count in span_counts.items():
        span_symbols = [span] if encoder.config.symbols == "worpheme" else encoder.split_subwords(span)
        symbol_counts.update(dict.fromkeys(span_symbols, count))
    symbols = {*"".join(span_counts), *(symbol for symbol, count in symbol_counts.items() if count > 1)}
    return set(filter(is_storable, symbols - set(SPECIAL_SYMBOLS)))


def _collect_bigrams(
    span_counts: Counter[str], symbols: set[str], encoder: ExampleEncoder
) -> list[list[str]]:
    """Return the pairs that recur. Each distinct span counts once, so training also sees unknown pairs."""
    counts = Counter(pair for span in span_counts for pair in pairwise(encoder.split_subwords(span)))
    return sorted(list(pair) for pair, count in counts.items() if count > 1 and symbols.issuperset(pair))


def _collect_actions(sentences: Sequence[Sentence], encoder: ExampleEncoder) -> set[str]:
    word_groups: list[Sequence[Word]]
    if encoder.config.predicts_length:
        word_groups = [gold.words for gold in iter_gold_examples(sentences, encoder)]
    else:
        word_groups = [[word] for word in {word for sentence in sentences for word in sentence}]
    return {action for words in word_groups for action in build_target_actions(words, encoder)}
