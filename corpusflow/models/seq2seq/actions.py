"""The decoder's output alphabet: edit actions, and their conversion to and from tokens.

A cursor moves through the input. An action copies the characters at the cursor, drops one, inserts text, or
ends a token. So an unseen character is copied like any other, and every token has a span of the input.

Bundles store actions as strings: END, BOUNDARY, DROP, "=N" to copy N characters, or "+TEXT" to insert TEXT.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

END = "</w>"
BOUNDARY = "<s>"
DROP = "<drop>"
_COPY_PREFIX = "="
_INSERT_PREFIX = "+"


def make_copy_action(character_count: int) -> str:
    """Return the action that copies `character_count` characters."""
    return f"{_COPY_PREFIX}{character_count}"


def make_insert_action(text: str) -> str:
    """Return the action that inserts `text`."""
    return _INSERT_PREFIX + text


# Every model's first actions, in this order. They suffice to decode any input to its end.
REQUIRED_ACTIONS = [END, BOUNDARY, DROP, make_copy_action(1)]
END_ID, BOUNDARY_ID, DROP_ID = (REQUIRED_ACTIONS.index(action) for action in (END, BOUNDARY, DROP))


def get_cursor_advance(action: str) -> int:
    """Return the number of input characters that `action` consumes."""
    if action.startswith(_COPY_PREFIX):
        return int(action.removeprefix(_COPY_PREFIX))
    return 1 if action == DROP else 0


def get_inserted_text(action: str) -> str:
    """Return the text that `action` inserts, or "" for another type of action."""
    return action.removeprefix(_INSERT_PREFIX) if action.startswith(_INSERT_PREFIX) else ""


def align_lemma(form: str, lemma: str) -> list[tuple[bool, slice, slice]]:
    """Partition a word and its lemma into pairs of spans, as (are_equal, form_span, lemma_span)."""
    if form == lemma:
        return [(True, slice(0, len(form)), slice(0, len(lemma)))]
    opcodes = SequenceMatcher(None, form, lemma, autojunk=False).get_opcodes()
    return [
        (tag == "equal", slice(form_start, form_end), slice(lemma_start, lemma_end))
        for tag, form_start, form_end, lemma_start, lemma_end in opcodes
    ]


def iter_lemma_actions(
    form: str, lemma: str, split_subwords: Callable[[str], Sequence[str]]
) -> Iterator[str]:
    """Yield the actions that rewrite `form` as `lemma`, a subword at a time, and then end the token."""
    for are_equal, form_span, lemma_span in align_lemma(form, lemma):
        if are_equal:
            yield from (make_copy_action(len(subword)) for subword in split_subwords(form[form_span]))
            continue
        yield from [DROP] * len(form[form_span])
        if lemma[lemma_span]:
            yield from map(make_insert_action, split_subwords(lemma[lemma_span]))
    yield BOUNDARY


class DecodedToken(NamedTuple):
    """One token of the decoder's output.

    Attributes:
        start: The index of its first character in the input.
        end: The index after its last character.
        lemma_parts: Spans of the input to copy, and strings to insert.
    """

    start: int
    end: int
    lemma_parts: list[slice | str]

    @property
    def is_changed(self) -> bool:
        """Whether a character was dropped or inserted."""
        copied_count = sum(part.stop - part.start for part in self.lemma_parts if isinstance(part, slice))
        has_insertion = any(isinstance(part, str) for part in self.lemma_parts)
        return has_insertion or copied_count != self.end - self.start

    def build_lemma(self, characters: Sequence[str]) -> str:
        """Return the lemma. `characters` has the original text of each character of the input."""
        return "".join(
            part if isinstance(part, str) else "".join(characters[part]) for part in self.lemma_parts
        )


def parse_actions(actions: Iterable[str]) -> list[DecodedToken]:
    """Return the tokens that `actions` produce. The final END is implied."""
    tokens = []
    start = cursor = 0
    lemma_parts: list[slice | str] = []
    for action in (*actions, END):
        advance = get_cursor_advance(action)
        if action in (BOUNDARY, END):
            if lemma_parts or cursor > start:
                tokens.append(DecodedToken(start, cursor, lemma_parts))
            start, lemma_parts = cursor, []
        elif action != DROP:
            lemma_parts.append(get_inserted_text(action) or slice(cursor, cursor + advance))
        cursor += advance
    return tokens
