"""The ensemble on a CPU: sum the members' scores, then decode once."""

from collections.abc import Sequence

import numpy as np

from corpusflow.models.tagger.cpu.gru import CpuMember
from corpusflow.models.tagger.cpu.viterbi import decode_boundaries
from corpusflow.models.tagger.features import NgramVocabulary, extract_features
from corpusflow.models.tagger.members import MemberWeights, sum_transitions
from corpusflow.models.tagger.windows import iter_window_batches
from corpusflow.text.graphemes import Graphemes


class CpuEnsemble:
    """A Segmenter. `lexicon` is the uint32 hash table, if the members were trained with lexicon features."""

    def __init__(
        self,
        members: Sequence[MemberWeights],
        vocabulary: NgramVocabulary,
        lexicon: np.ndarray | None,
        window_size: int,
    ) -> None:
        self._members = [CpuMember(member) for member in members]
        self._transitions = sum_transitions(members)
        self._vocabulary, self._lexicon, self._window_size = vocabulary, lexicon, window_size

    def predict_boundaries(self, graphemes: Graphemes, mask: np.ndarray) -> np.ndarray:
        """Return uint8 (grapheme_count,), 1 where a boundary precedes the grapheme. It obeys `mask`."""
        return self.decode_emissions(self.compute_emissions(graphemes), graphemes, mask)

    def compute_emissions(self, graphemes: Graphemes) -> np.ndarray:
        """Return float32 (grapheme_count, tag_count), the sum of the members' scores. Padding has 0."""
        ngram_ids, lexicon_features = extract_features(
            graphemes.char_ids, graphemes.scripts, self._vocabulary, self._lexicon
        )
        emissions = np.zeros((len(ngram_ids), len(self._transitions) - 1), np.float32)
        for span, windows in iter_window_batches(graphemes.row_offsets, self._window_size):
            for member in self._members:
                member.add_emissions(emissions[span], ngram_ids[span], lexicon_features[span], windows)
        return emissions

    def decode_emissions(self, emissions: np.ndarray, graphemes: Graphemes, mask: np.ndarray) -> np.ndarray:
        """Return the boundaries of the best path through the result of `compute_emissions`."""
        return decode_boundaries(emissions, self._transitions, mask, graphemes.scripts, graphemes.row_offsets)
