"""Decide which actions a hypothesis may take next.

The constraints guarantee that all of the input is consumed, the boundary mask holds, and no lemma is empty.
No unknown character is dropped, and nothing is inserted in a word of unknown characters alone.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch

from corpusflow.models.seq2seq.actions import BOUNDARY_ID, DROP_ID, END_ID
from corpusflow.models.seq2seq.vocabulary import PADDING_ID, UNKNOWN_ID, InputBatch, Seq2SeqVocabulary
from corpusflow.models.torch_utils import to_device
from corpusflow.text.mask import JOIN, SPLIT

# This bounds the number of decoder steps.
MAX_CONSECUTIVE_INSERTIONS = 8


class Progress(NamedTuple):
    """The state of each hypothesis, as int64 (example_count, beam_size) tensors.

    The search stacks them along a third dimension, so that one indexing operation reorders them all.

    Attributes:
        cursor: The number of input characters consumed.
        token_length: How many of them are in the open token.
        has_text: 1 if the open token's lemma is not empty.
        has_known_character: 1 if the open token has a character that is in the vocabulary.
        insertion_count: The number of consecutive insertions so far.
    """

    cursor: torch.Tensor
    token_length: torch.Tensor
    has_text: torch.Tensor
    has_known_character: torch.Tensor
    insertion_count: torch.Tensor


@dataclass(frozen=True, kw_only=True)
class DecodingConstraints:
    """The constraints on a batch. Its first three tensors are (example_count, cursor_position_count).

    Attributes:
        remaining_lengths: int64, the number of characters before the next forced boundary; 0 at the end.
        boundary_mask: int32, the mask value at each position.
        is_known: bool, whether the character after each position is in the vocabulary.
        cursor_advances: int64 (action_count,), as in the vocabulary.
        is_insertion: bool (action_count,).
    """

    remaining_lengths: torch.Tensor
    boundary_mask: torch.Tensor
    is_known: torch.Tensor
    cursor_advances: torch.Tensor
    is_insertion: torch.Tensor

    def select_rows(self, rows: torch.Tensor) -> Self:
        """Return the constraints on the examples at the int64 indices `rows`."""
        return replace(
            self,
            remaining_lengths=self.remaining_lengths[rows],
            boundary_mask=self.boundary_mask[rows],
            is_known=self.is_known[rows],
        )

    def find_allowed_actions(self, stacked_progress: torch.Tensor) -> torch.Tensor:
        """Return bool (example_count, beam_size, action_count), for a stacked Progress."""
        progress = Progress._make(stacked_progress.unbind(2))
        mask_value = _get_at_cursor(self.boundary_mask, progress.cursor)
        is_known = _get_at_cursor(self.is_known, progress.cursor)
        is_token_empty, has_text = progress.token_length == 0, progress.has_text > 0
        must_end_token = (mask_value == SPLIT) & ~is_token_empty
        remaining = _get_at_cursor(self.remaining_lengths, progress.cursor).masked_fill(must_end_token, 0)

        may_insert = (progress.has_known_character > 0) | (is_known & (remaining > 0))
        may_insert &= progress.insertion_count < MAX_CONSECUTIVE_INSERTIONS
        is_allowed = torch.where(
            self.is_insertion, may_insert[..., None], self.cursor_advances <= remaining[..., None]
        )
        # The last character of a token may be dropped only if the lemma can still be non-empty.
        is_allowed[..., DROP_ID] &= is_known & (has_text | (remaining > 1) | self.is_insertion.any())
        is_allowed[..., BOUNDARY_ID] = ~is_token_empty & has_text & (mask_value != JOIN)
        is_allowed[..., END_ID] = is_token_empty & (remaining == 0)
        return is_allowed

    def apply_actions(self, stacked_progress: torch.Tensor, action_ids: torch.Tensor) -> torch.Tensor:
        """Return the stacked Progress after `action_ids`, which is int64 (example_count, beam_size)."""
        progress = Progress._make(stacked_progress.unbind(2))
        advances = self.cursor_advances[action_ids]
        consumes_known_character = _get_at_cursor(self.is_known, progress.cursor) & (advances > 0)
        writes_text = action_ids > DROP_ID
        ends_token = action_ids == BOUNDARY_ID
        updated = Progress(
            cursor=progress.cursor + advances,
            token_length=torch.where(ends_token, 0, progress.token_length + advances),
            has_text=torch.where(ends_token, 0, progress.has_text | writes_text),
            has_known_character=torch.where(
                ends_token, 0, progress.has_known_character | consumes_known_character
            ),
            insertion_count=torch.where(self.is_insertion[action_ids], progress.insertion_count + 1, 0),
        )
        return torch.stack(updated, 2)


def build_constraints(
    batch: InputBatch, vocabulary: Seq2SeqVocabulary, device: torch.device
) -> DecodingConstraints:
    """Compute the constraints on `batch`, and copy them to `device`."""
    boundary_mask, character_ids = batch.boundary_mask[:, 1:], batch.character_ids[:, 1:]
    position_count = boundary_mask.shape[1]
    positions = np.arange(position_count)
    # For each position, find the first later position that has SPLIT.
    splits = np.roll(np.where(boundary_mask == SPLIT, positions, position_count), -1, axis=1)
    splits[:, -1] = position_count
    next_splits = np.minimum.accumulate(splits[:, ::-1], axis=1)[:, ::-1]
    remaining_lengths = np.where(character_ids == PADDING_ID, 0, next_splits - positions)
    return DecodingConstraints(
        remaining_lengths=to_device(remaining_lengths, device),
        boundary_mask=to_device(boundary_mask, device),
        is_known=to_device(character_ids > UNKNOWN_ID, device),
        cursor_advances=to_device(vocabulary.cursor_advances, device),
        is_insertion=to_device(vocabulary.is_insertion, device),
    )


def _get_at_cursor(values: torch.Tensor, cursor: torch.Tensor) -> torch.Tensor:
    """Index (example_count, cursor_position_count). An unconstrained cursor may have passed the end."""
    return values.gather(1, cursor.clamp(max=values.shape[1] - 1))
