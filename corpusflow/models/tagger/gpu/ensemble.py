"""The ensemble on a GPU: a block's graphemes and mask are copied there, and its boundaries copied back."""

from collections.abc import Sequence

import numpy as np
import torch

from corpusflow.errors import CorpusflowError
from corpusflow.models.gpu.self_test import KernelMismatchError, decode_test_text
from corpusflow.models.gpu.spans import upload_row_spans
from corpusflow.models.gpu.streams import STREAM_COUNT, StreamPool
from corpusflow.models.tagger.cpu.ensemble import CpuEnsemble
from corpusflow.models.tagger.features import NgramVocabulary
from corpusflow.models.tagger.gpu.features import compute_lexicon_features, look_up_ngrams
from corpusflow.models.tagger.gpu.gru import GpuMembers
from corpusflow.models.tagger.gpu.viterbi import STATE_WIDTH, decode_boundaries
from corpusflow.models.tagger.members import MemberWeights, sum_transitions
from corpusflow.models.tagger.windows import iter_window_batches
from corpusflow.models.torch_utils import to_device, to_numpy
from corpusflow.text.graphemes import Graphemes

_MIN_BATCH_GRAPHEMES, _MAX_BATCH_GRAPHEMES = 1 << 10, 1 << 19
# All streams together plan to use no more than a quarter of the free memory.
_FREE_MEMORY_DIVISOR = 4
# As a fraction of the highest score. The CPU rounds to eight bits, and these kernels to sixteen.
_SELF_TEST_TOLERANCE = 0.1


class GpuEnsemble:
    """A Segmenter on `device`. The other arguments are those of `CpuEnsemble`.

    Attributes:
        batch_graphemes: How many graphemes the GRU takes at once. It is halved when memory runs out.
    """

    def __init__(
        self,
        members: Sequence[MemberWeights],
        vocabulary: NgramVocabulary,
        lexicon: np.ndarray | None,
        window_size: int,
        device: torch.device,
    ) -> None:
        self._device, self._window_size = device, window_size
        self._members = GpuMembers(members, device)
        # The extra key keeps the array from being empty.
        self._ngram_keys = to_device(np.concatenate([*vocabulary, [0]]), device)
        self._order_offsets = to_device(np.cumsum([0, *map(len, vocabulary)]), device)
        self._lexicon = None if lexicon is None else to_device(lexicon, device)
        # A tag's bias is added to every transition into it.
        self._transitions = to_device(sum_transitions(members), device).clone()
        self._transitions[:, :-1] += self._members.output_bias
        self._streams = StreamPool(device)
        self.batch_graphemes = _MAX_BATCH_GRAPHEMES
        if device.type == "cuda":
            bytes_per_stream = torch.cuda.mem_get_info(device)[0] // (_FREE_MEMORY_DIVISOR * STREAM_COUNT)
            capacity = bytes_per_stream // self._members.bytes_per_grapheme
            self.batch_graphemes = max(min(capacity, _MAX_BATCH_GRAPHEMES), _MIN_BATCH_GRAPHEMES)

    def predict_boundaries(self, graphemes: Graphemes, mask: np.ndarray) -> np.ndarray:
        """Return uint8 (grapheme_count,), 1 where a boundary precedes the grapheme. It obeys `mask`."""
        with self._streams.acquire():
            return to_numpy(self._run_within_memory(graphemes, mask)[0])

    def run_self_test(self, reference: CpuEnsemble) -> None:
        """Raise KernelMismatchError unless scores and boundaries agree with `reference` on a short text."""
        graphemes, mask = decode_test_text()
        expected = reference.compute_emissions(graphemes)
        with self._streams.acquire():
            boundaries, emissions = map(to_numpy, self._run_within_memory(graphemes, mask))
        emissions = emissions[:, : expected.shape[1]] + self._members.output_bias.cpu().numpy()
        emissions[expected == 0] = 0  # padding
        is_close = np.abs(emissions - expected).max() <= _SELF_TEST_TOLERANCE * max(np.abs(expected).max(), 1)
        if not (
            is_close and np.array_equal(boundaries, reference.decode_emissions(emissions, graphemes, mask))
        ):
            raise KernelMismatchError(self._device)

    def _run_within_memory(self, graphemes: Graphemes, mask: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        while True:
            batch_graphemes = self.batch_graphemes
            try:
                return self._launch_kernels(graphemes, mask, batch_graphemes)
            except torch.OutOfMemoryError:
                if batch_graphemes <= _MIN_BATCH_GRAPHEMES:
                    raise CorpusflowError(
                        f"{self._device} has too little free memory. Lower `resources.workers`."
                    ) from None
                # Another thread may have lowered it already.
                self.batch_graphemes = min(self.batch_graphemes, batch_graphemes // 2)

    def _launch_kernels(
        self, graphemes: Graphemes, mask: np.ndarray, batch_graphemes: int
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the boundaries, and the emissions without their bias."""
        char_ids, scripts = (
            to_device(graphemes.char_ids, self._device),
            to_device(graphemes.scripts, self._device),
        )
        device_mask, rows = to_device(mask, self._device), upload_row_spans(graphemes, self._device)
        ngram_ids = look_up_ngrams(char_ids, self._ngram_keys, self._order_offsets)
        if self._lexicon is None:
            lexicon_features = device_mask.new_empty(len(mask), 0)
        else:
            lexicon_features = compute_lexicon_features(char_ids, scripts, rows, self._lexicon)
        emissions = device_mask.new_zeros((len(mask), STATE_WIDTH.value), dtype=torch.half)
        for span, windows in iter_window_batches(graphemes.row_offsets, self._window_size, batch_graphemes):
            self._members.write_emissions(
                emissions[span], ngram_ids[:, span], lexicon_features[span], windows
            )
        return decode_boundaries(emissions, self._transitions, device_mask, scripts, rows), emissions
