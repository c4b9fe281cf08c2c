"""The tagger in plain PyTorch: the baseline for speed, and the reference for the tests.

Batches that are sorted by length go through each member's `nn.GRU` in float32, and pytorch-crf decodes them.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.utils import rnn
from torchcrf import CRF

from corpusflow.models.bundle import load_bundle
from corpusflow.models.tagger.features import NgramVocabulary, SentenceBatch, extract_features
from corpusflow.models.tagger.members import EMBEDDING_NAMES, MemberWeights, dequantise_member
from corpusflow.models.tagger.network import TaggerNetwork
from corpusflow.models.tagger.tags import POSITION_TAG_COUNT, STARTS_WORD
from corpusflow.text.graphemes import ROW_PADDING, Graphemes


@dataclass(frozen=True)
class PreparedText:
    """Batches of features, each with the indices of its graphemes."""

    grapheme_count: int
    batches: list[tuple[np.ndarray, SentenceBatch]]


def build_network(member: MemberWeights) -> TaggerNetwork:
    """Return the network that has the stored weights `member`, in evaluation mode."""
    shapes = [member[name].shape for name in EMBEDDING_NAMES]
    network = TaggerNetwork(
        shapes,
        lexicon_feature_count=member["gru.weight_ih_l0"].shape[1] - sum(size for _, size in shapes),
        state_size=member["gru.weight_hh_l0"].shape[1],
        tag_count=len(member["output.bias"]),
    )
    network.load_state_dict(
        {name: torch.from_numpy(values) for name, values in dequantise_member(member).items()}
    )
    return network.eval()


def compute_padded_emissions(
    network: TaggerNetwork, sentences: SentenceBatch
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return scores (step, sentence, tag), and a mask (step, sentence) that is false on padding."""
    inputs, lengths = network.embed_inputs(sentences), torch.from_numpy(sentences.lengths)
    mask = (torch.arange(int(lengths[0])) < lengths[:, None]).to(inputs.device)
    padded = inputs.new_zeros(*mask.shape, inputs.shape[1]).masked_scatter(mask[..., None], inputs)
    states, _ = rnn.pad_packed_sequence(network.gru(rnn.pack_padded_sequence(padded, lengths, True))[0])
    return network.output(states), mask.T


def compute_plain_loss(network: TaggerNetwork, sentences: SentenceBatch, tags: np.ndarray) -> torch.Tensor:
    """Return what `network(sentences, tags)` does."""
    emissions, mask = compute_padded_emissions(network, sentences)
    padded_tags = rnn.pad_sequence(list(torch.from_numpy(tags).long().split(sentences.lengths.tolist())))
    return -network.crf(emissions, padded_tags.to(emissions.device), mask)


class PlainTagger:
    """The ensemble of the bundle `name`."""

    def __init__(self, name: str, device: str = "cpu", batch_size: int = 64) -> None:
        bundle = load_bundle(name)
        settings, sections = bundle.metadata.settings, bundle.sections
        members = [sections[f"member-{index}"] for index in range(settings["members"])]
        self._networks = [build_network(member).to(device) for member in members]
        self._batch_size = batch_size
        self._vocabulary = NgramVocabulary(**sections["vocabulary"])
        self._lexicon = sections["labeller"]["slots"] if settings["evidence"] else None
        self._crf = CRF(POSITION_TAG_COUNT).to(device)
        states = [network.crf.state_dict() for network in self._networks]
        self._crf.load_state_dict(
            {key: torch.stack([state[key] for state in states]).mean(0) for key in states[0]}
        )

    def prepare_text(self, graphemes: Graphemes) -> PreparedText:
        """Extract the features, which the baseline's time leaves out."""
        ngram_ids, lexicon_features = extract_features(
            graphemes.char_ids, graphemes.scripts, self._vocabulary, self._lexicon
        )
        lengths = np.diff(graphemes.row_offsets) - ROW_PADDING
        order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        batches = []
        for first in range(0, len(order), self._batch_size):
            rows = order[first : first + self._batch_size]
            indices = np.concatenate([graphemes.row_offsets[row] + np.arange(lengths[row]) for row in rows])
            batches.append(
                (indices, SentenceBatch(ngram_ids[indices], lexicon_features[indices], lengths[rows]))
            )
        return PreparedText(len(ngram_ids), batches)

    @torch.inference_mode()
    def predict_boundaries(self, text: PreparedText) -> np.ndarray:
        """Return uint8 (grapheme_count,), 1 where a boundary precedes the grapheme."""
        boundaries = np.ones(text.grapheme_count, np.uint8)
        for indices, sentences in text.batches:
            outputs = [compute_padded_emissions(network, sentences) for network in self._networks]
            emissions, mask = torch.stack([scores for scores, _ in outputs]).mean(0), outputs[0][1]
            boundaries[indices] = np.concatenate(self._crf.decode(emissions, mask)) & STARTS_WORD
        return boundaries
