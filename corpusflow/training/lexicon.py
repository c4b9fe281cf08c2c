"""Build the labeller's lexicon: the candidate labels of known words, and of unknown words by their suffixes.

The sources are gold data, a teacher's output and a word list. An entry here is a distinct combination of
form, lemma and part of speech in one source. A word is a distinct form, by its hash.
"""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusflow.jit.decorators import kernel
from corpusflow.models.edit_rules import normalise_kana
from corpusflow.models.labeller.classifier import (
    CANDIDATE_COUNT,
    CANDIDATE_SET_WIDTH,
    FIRST_CANDIDATE,
    LEMMA_CANDIDATE_COUNT,
    MAX_LABELS,
    MAX_SUFFIX_LENGTH,
)
from corpusflow.models.labeller.lexicon import (
    CANDIDATE_SET_MASK,
    MAX_FREQUENCY_LEVEL,
    build_fingerprints,
    build_hash_table,
    hash_words,
)
from corpusflow.spec.training import LabellerSettings
from corpusflow.text.batch import make_text_batch
from corpusflow.text.char_table import SCRIPT_COUNT
from corpusflow.text.graphemes import ROW_PADDING, Graphemes, decode_batch, get_identities
from corpusflow.training.data import Corpus

Label = tuple[str, int, str]  # part of speech, graphemes to drop, ending to append
Candidates = tuple[int, ...]  # label ids, the most frequent first

_IDENTITY_RULE = (0, "")
_FALLBACK_POS = "X"
_MAX_CANDIDATES = CANDIDATE_SET_WIDTH - FIRST_CANDIDATE
# A word with this many gold tokens takes no label from the teacher, whose conventions may differ.
_SUFFICIENT_GOLD_COUNT = 50
# A word with this many teacher tokens takes no label from the word list, which has obsolete ones.
_SUFFICIENT_TEACHER_COUNT = 100
# The teacher's label for a word is noise unless more than one in this many of its tokens have it.
_TEACHER_NOISE_RATIO = 200
# Words that occur no more often than this stand in for unknown words.
_MAX_RARE_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class Lexicon:
    """The labeller's tables but for its weights (see `LabellerTables`), and what fitting those needs.

    Attributes:
        labels: The labels, by id.
        word_labels: int64, the label of each row of the gold corpus's `words`, then of the teacher's.
        is_singleton: bool, for the same rows: whether the form occurs only once in all the sources.
    """

    hash_table: np.ndarray
    fingerprints: np.ndarray
    candidate_sets: np.ndarray
    inflecting: np.ndarray
    labels: list[Label]
    word_labels: np.ndarray
    is_singleton: np.ndarray


def build_lexicon(
    gold: Corpus,
    teacher_data: Corpus | None,
    word_list: pa.Table | None,
    settings: LabellerSettings,
    allows_spaces: bool,
) -> Lexicon:
    """Build the lexicon. `word_list` has `form`, `lemma` and `pos`. `allows_spaces` keeps those in lemmas."""
    entries, (gold_counts, teacher_counts, list_counts) = _pool_entries(gold, teacher_data, word_list)
    forms = decode_batch(make_text_batch(entries["form"].combine_chunks()))
    starts, ends = forms.row_offsets[:-1], forms.row_offsets[1:] - ROW_PADDING
    keys, entry_words = np.unique(hash_words(forms.char_ids, starts, ends, False), return_inverse=True)
    gold_totals, teacher_totals, list_totals = (
        np.bincount(entry_words, counts, len(keys)) for counts in (gold_counts, teacher_counts, list_counts)
    )
    # The gold data weighs as much as all of the teacher's output.
    weights = (
        gold_counts * max(1, teacher_totals.sum() / gold_totals.sum()) + teacher_counts + list_counts / 2
    )
    labels, entry_labels = _assign_labels(entries, forms, weights, space=" " if allows_spaces else "_")
    is_edit = np.array([label[1:] != _IDENTITY_RULE for label in labels])

    # Known words.
    is_reliable = (teacher_counts * _TEACHER_NOISE_RATIO > teacher_totals[entry_words]) | (
        (list_counts > 0) & (teacher_totals[entry_words] < _SUFFICIENT_TEACHER_COUNT)
    )
    is_used = (gold_counts > 0) | (is_reliable & (gold_totals[entry_words] < _SUFFICIENT_GOLD_COUNT))
    by_word = _rank_candidates(
        entry_words[is_used],
        entry_labels[is_used],
        weights[is_used],
        min_total=0,
        min_fraction=settings.min_share,
    )
    word_weights = np.bincount(entry_words, weights)
    words = np.array(list(by_word))
    words = words[np.argsort(-word_weights[words], kind="stable")[: settings.max_words]]

    # Unknown words. Each rare word has one vote, or a tenth of one if only the word list has it.
    corpus_totals = gold_totals + teacher_totals
    votes = np.select([corpus_totals == 0, corpus_totals <= _MAX_RARE_COUNT], [0.1, 1.0], default=0.0)
    entry_votes = votes[entry_words] * weights / word_weights[entry_words]
    by_script, by_suffix = _rank_unknown_word_candidates(forms, labels, is_edit, entry_labels, entry_votes)

    candidate_sets, set_ids = _build_candidate_sets(
        by_script, [*(by_word[word] for word in words), *by_suffix.values()], labels
    )
    table_keys = np.append(keys[words], np.array(list(by_suffix), np.uint64))
    levels = np.append(
        _compute_frequency_levels(teacher_totals, list_totals)[words], np.zeros(len(by_suffix), np.int64)
    )
    can_edit = candidate_sets[set_ids, LEMMA_CANDIDATE_COUNT] > 0
    # Every candidate comes from an entry that is used or, through its suffix, from a rare one.
    is_editing_entry = is_edit[entry_labels] & (is_used | (entry_votes > 0))
    inflecting = np.zeros((2, 1 << 16), np.uint8)
    inflecting[
        np.where(ends - starts > 1, 1, 0)[is_editing_entry], forms.char_ids[ends - 1][is_editing_entry]
    ] = 1
    return Lexicon(
        hash_table=build_hash_table(table_keys, levels, set_ids),
        fingerprints=build_fingerprints(table_keys[can_edit], set_ids[can_edit]),
        candidate_sets=candidate_sets,
        inflecting=inflecting,
        labels=labels,
        word_labels=entry_labels,
        is_singleton=((corpus_totals == 1) & (list_totals == 0))[entry_words],
    )


def _pool_entries(
    gold: Corpus, teacher_data: Corpus | None, word_list: pa.Table | None
) -> tuple[pa.Table, np.ndarray]:
    """Return the entries of all sources, and float64 (3, entry_count): their counts in each source."""
    sources = {0: (gold.words, np.bincount(gold.word_indices))}
    if teacher_data is not None:
        sources[1] = teacher_data.words, np.bincount(teacher_data.word_indices)
    if word_list is not None:
        sources[2] = word_list, np.ones(len(word_list), np.int64)
    entries = pa.concat_tables(table for table, _ in sources.values())
    # An entry with no part of speech gets the one that most gold entries have.
    default_pos = Counter(gold.words["pos"].to_pylist()).most_common(1)[0][0] or _FALLBACK_POS
    entries = entries.set_column(1, "lemma", pc.coalesce(entries["lemma"], entries["form"]))
    entries = entries.set_column(2, "pos", entries["pos"].fill_null(default_pos))
    return entries, np.hstack(
        [np.outer(np.eye(3)[source], counts) for source, (_, counts) in sources.items()]
    )


def _compute_frequency_levels(teacher_totals: np.ndarray, list_totals: np.ndarray) -> np.ndarray:
    """Return each word's level: logarithmic in its teacher count, or else 1 if the word list has it.

    A count of one or two gives no level: in training, those would be the very tokens to be predicted.
    """
    levels = np.where(
        teacher_totals > 2, 2 + np.log(np.maximum(teacher_totals, 2) / 2) / np.log(6), list_totals > 0
    )
    return np.minimum(levels, MAX_FREQUENCY_LEVEL).astype(np.int64)


@kernel
def _measure_common_prefixes(forms: Graphemes, lemmas: Graphemes) -> np.ndarray:
    lengths = np.zeros(len(forms.row_offsets) - 1, np.int64)
    form_identities, lemma_identities = get_identities(forms), get_identities(lemmas)
    for row in range(len(lengths)):
        form, lemma = form_identities[forms.row_offsets[row] :], lemma_identities[lemmas.row_offsets[row] :]
        while form[lengths[row]] and form[lengths[row]] == lemma[lengths[row]]:  # Padding is 0.
            lengths[row] += 1
    return lengths


def _assign_labels(
    entries: pa.Table, forms: Graphemes, weights: np.ndarray, space: str
) -> tuple[list[Label], np.ndarray]:
    """Return the distinct labels, the most frequent first, and each entry's label id."""
    lemma_batch = make_text_batch(entries["lemma"].combine_chunks())
    lemmas, lemma_bytes = decode_batch(lemma_batch), lemma_batch.data.tobytes()
    prefix_lengths = _measure_common_prefixes(forms, lemmas)
    drop_counts = np.diff(forms.row_offsets) - ROW_PADDING - prefix_lengths
    ending_starts = lemmas.byte_offsets[lemmas.row_offsets[:-1] + prefix_lengths]
    endings = (
        re.sub(r"\s+", space, normalise_kana(lemma_bytes[start:end].decode()))
        for start, end in zip(ending_starts.tolist(), lemma_batch.ends.tolist(), strict=True)
    )
    entry_labels = list(zip(entries["pos"].to_pylist(), drop_counts.tolist(), endings, strict=True))
    totals: Counter[Label] = Counter()
    for label, weight in zip(entry_labels, weights.tolist(), strict=True):
        totals[label] += weight
    # Every part of speech has a label with the identity rule, which replaces rules too rare to be kept.
    identity_labels = {(pos, *_IDENTITY_RULE): 0 for pos, _, _ in totals}
    labels = list(dict(totals.most_common(MAX_LABELS - len(identity_labels))) | identity_labels)
    label_ids = {label: label_id for label_id, label in enumerate(labels)}
    return labels, np.array(
        [label_ids.get(label, label_ids[label[0], *_IDENTITY_RULE]) for label in entry_labels]
    )


def _rank_candidates(
    groups: np.ndarray, label_ids: np.ndarray, weights: np.ndarray, *, min_total: float, min_fraction: float
) -> dict[int, Candidates]:
    """Return the labels of each group, by descending weight. The three arrays have an item for each entry.

    A group needs a total weight of `min_total`, and a label needs more than `min_fraction` of that.
    """
    group_keys, entry_groups = np.unique(groups, return_inverse=True)
    pairs, entry_pairs = np.unique(entry_groups * MAX_LABELS + label_ids, return_inverse=True)
    pair_groups, pair_labels = np.divmod(pairs, MAX_LABELS)
    pair_weights, group_totals = (
        np.bincount(entry_pairs, weights),
        np.bincount(entry_groups, weights)[pair_groups],
    )
    order = np.lexsort((-pair_weights, pair_groups))
    order = order[((group_totals >= min_total) & (pair_weights > min_fraction * group_totals))[order]]
    candidates: dict[int, Candidates] = {}
    for key, label_id in zip(
        group_keys[pair_groups[order]].tolist(), pair_labels[order].tolist(), strict=True
    ):
        candidates[key] = (*candidates.get(key, ()), label_id)
    return candidates


def _rank_unknown_word_candidates(
    forms: Graphemes, labels: list[Label], is_edit: np.ndarray, entry_labels: np.ndarray, votes: np.ndarray
) -> tuple[list[Candidates], dict[int, Candidates]]:
    """Return the candidates of an unknown word: by its last script, and by the key of its suffix."""
    starts, ends = forms.row_offsets[:-1], forms.row_offsets[1:] - ROW_PADDING
    last_scripts, is_unedited = forms.scripts[ends - 1], ~is_edit[entry_labels]
    ranked = _rank_candidates(
        last_scripts[is_unedited],
        entry_labels[is_unedited],
        votes[is_unedited],
        min_total=0,
        min_fraction=0.01,
    )
    by_script = [ranked.get(script, (int(is_edit.argmin()),)) for script in range(SCRIPT_COUNT)]
    drop_counts = np.array([drop_count for _, drop_count, _ in labels])[entry_labels]
    by_suffix: dict[int, Candidates] = {}
    for length in range(1, MAX_SUFFIX_LENGTH + 1):
        # A suffix offers only rules that change nothing outside it, and it must leave a stem.
        is_eligible = (ends - starts > length) & (drop_counts <= length) & (votes > 0)
        keys = hash_words(forms.char_ids, ends[is_eligible] - length, ends[is_eligible], True)
        scripts_by_key = dict(zip(keys.tolist(), last_scripts[is_eligible].tolist(), strict=True))
        ranked = _rank_candidates(
            keys, entry_labels[is_eligible], votes[is_eligible], min_total=3 * length**2, min_fraction=0.02
        )
        for key, candidates in ranked.items():
            by_suffix[key] = tuple(dict.fromkeys(candidates + by_script[scripts_by_key[key]][:2]))
    return by_script, by_suffix


def _build_candidate_sets(
    by_script: list[Candidates], by_key: list[Candidates], labels: list[Label]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the table of candidate sets, and the set id for each item of `by_key`, which is by frequency."""
    by_key = [(first, *sorted(others[: _MAX_CANDIDATES - 1])) for first, *others in by_key]
    use_counts = Counter(by_key)
    # If not all sets fit, keep those of the most frequent words, and those of the most words.
    capacity = CANDIDATE_SET_MASK + 1 - SCRIPT_COUNT
    most_used = (candidates for candidates, _ in use_counts.most_common())
    stored_sets = list(dict.fromkeys([*list(use_counts)[: capacity // 2], *most_used]))[:capacity]
    set_ids = {candidates: set_id for set_id, candidates in enumerate(stored_sets, SCRIPT_COUNT)}
    table = np.zeros((SCRIPT_COUNT + len(stored_sets), CANDIDATE_SET_WIDTH), np.uint16)
    for row, all_candidates in zip(table, by_script + stored_sets, strict=True):
        candidates = all_candidates[:_MAX_CANDIDATES]
        row[CANDIDATE_COUNT] = len(candidates)
        row[FIRST_CANDIDATE : FIRST_CANDIDATE + len(candidates)] = candidates
        rules = {labels[label_id][1:] for label_id in candidates}
        if rules != {_IDENTITY_RULE}:
            row[LEMMA_CANDIDATE_COUNT] = len(candidates) if len(rules) > 1 else 1
    return table, np.array(
        [set_ids.get(candidates) or set_ids.get(candidates[:1], 1) for candidates in by_key]
    )
