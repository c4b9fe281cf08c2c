"""One member of the ensemble as a torch module, for training: the BiGRU-CRF of Shao (2017), section 2.1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils import rnn

from corpusflow.models.tagger.cpu import crf as cpu_crf
from corpusflow.models.tagger.cpu.autograd import GRUDirection
from corpusflow.models.tagger.features import FEATURE_ONE, SentenceBatch
from corpusflow.models.tagger.tags import POSITION_TAG_COUNT
from corpusflow.models.torch_utils import Dropout, to_device, use_mixed_precision


class TaggerNetwork(nn.Module):
    """The network. Bundles and checkpoints store its parameters under the names of its attributes."""

    def __init__(
        self,
        embedding_shapes: Sequence[tuple[int, int]],
        lexicon_feature_count: int,
        state_size: int,
        tag_count: int = POSITION_TAG_COUNT,
    ) -> None:
        """`embedding_shapes` has the row count and the vector size for characters, bigrams and trigrams."""
        from torchcrf import CRF  # Imported lazily: only training needs it.

        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(row_count, size) for row_count, size in embedding_shapes)
        input_size = sum(size for _, size in embedding_shapes) + lexicon_feature_count
        self.gru = nn.GRU(input_size, state_size, bidirectional=True)
        self.output = nn.Linear(2 * state_size, tag_count)
        self.crf = CRF(tag_count)
        self.dropout = Dropout(0)
        for parameter in self.parameters():
            (nn.init.xavier_uniform_ if parameter.dim() > 1 else nn.init.zeros_)(parameter)

    def forward(self, sentences: SentenceBatch, tags: np.ndarray) -> torch.Tensor:
        """Return the summed negative log-likelihood of `tags`, which is uint8 (grapheme_count,)."""
        inputs = self.embed_inputs(sentences)
        if inputs.is_cuda:
            with use_mixed_precision(inputs.device):
                emissions = self.output(self.dropout(self._run_cudnn_gru(inputs, sentences.lengths)))
        else:
            states = [
                GRUDirection.apply(sentences.lengths, backwards, inputs, *parameters)
                for backwards, parameters in enumerate(self.gru.all_weights)
            ]
            emissions = self.output(self.dropout(torch.cat(states, dim=1)))
        return _CRFLoss.apply(emissions.float(), self.get_transitions(), tags, sentences.lengths)

    def embed_inputs(self, sentences: SentenceBatch) -> torch.Tensor:
        """Return the GRU's inputs, float32 (grapheme_count, input_size)."""
        device = self.output.weight.device
        ngram_ids = to_device(sentences.ngram_ids, device)
        embeddings = [table(ngram_ids[:, order]) for order, table in enumerate(self.tables)]
        lexicon_features = to_device(sentences.lexicon_features, device) / FEATURE_ONE
        return self.dropout(torch.cat([*embeddings, lexicon_features], dim=1))

    def get_transitions(self) -> torch.Tensor:
        """Return float32 (tag_count + 1, tag_count + 1). The last row is BOS, and the last column is EOS."""
        from_tags = torch.cat([self.crf.transitions, self.crf.end_transitions[:, None]], dim=1)
        return torch.cat([from_tags, nn.functional.pad(self.crf.start_transitions, (0, 1))[None]])

    def _run_cudnn_gru(self, inputs: torch.Tensor, lengths: np.ndarray) -> torch.Tensor:
        # The sentences are packed by one gather, where `pack_sequence` would copy each of them.
        steps = np.arange(lengths[0])[:, None]
        is_active = steps < lengths
        order = (lengths.cumsum() - lengths + steps)[is_active]
        pack_indices, unpack_indices = to_device(np.stack([order, order.argsort()]), inputs.device)
        packed = rnn.PackedSequence(
            inputs.index_select(0, pack_indices), torch.from_numpy(is_active.sum(axis=1))
        )
        return self.gru(packed)[0].data.index_select(0, unpack_indices)


class _CRFLoss(torch.autograd.Function):
    """The CRF's loss. Each back end computes it together with its gradients."""

    @staticmethod
    def forward(
        ctx: Any, emissions: torch.Tensor, transitions: torch.Tensor, tags: np.ndarray, lengths: np.ndarray
    ) -> torch.Tensor:
        if emissions.is_cuda:
            from corpusflow.models.tagger.gpu import crf as gpu_crf

            loss, *ctx.gradients = gpu_crf.compute_crf_loss(emissions, transitions, tags, lengths)
            return loss
        total, *gradients = cpu_crf.compute_crf_loss(
            emissions.detach().numpy(), transitions.detach().numpy(), tags, lengths
        )
        ctx.gradients = list(map(torch.from_numpy, gradients))
        return torch.tensor(total, dtype=torch.float32)

    @staticmethod
    def backward(ctx: Any, *output_gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        emission_gradients, transition_gradients = ctx.gradients
        return (
            output_gradients[0] * emission_gradients,
            output_gradients[0] * transition_gradients,
            None,
            None,
        )
