"""Convert the tokenised output of a translation system back to ordinary text."""

import regex

from corpusflow.formats.writers.moses import MOSES_ESCAPES

_BPE_SEPARATOR = regex.compile(r"@@(?: |$)")
_CHARACTERS_BY_ESCAPE = {escape: character for character, escape in MOSES_ESCAPES.items()}
_MOSES_ESCAPE = regex.compile("|".join(_CHARACTERS_BY_ESCAPE))
_UNSPACED_SCRIPTS = r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# A letter or digit of a script that is written with spaces between words.
_SPACED_LETTER = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED_SCRIPTS}]"
# A space is kept only if such a letter follows it and one precedes it. Combining marks and one punctuation
# mark may come between the preceding letter and the space.
_REDUNDANT_SPACE = regex.compile(rf"(?V1)(?<!{_SPACED_LETTER}\p{{M}}*(?: ?[,.;:!?])?) | (?!{_SPACED_LETTER})")


def detokenise_line(line: str, *, moses: bool = False, keep_spaces: bool = False) -> str:
    """Undo BPE, then Moses' escapes, then segmentation. A space stays between two Latin words.

    Args:
        line: Tokens separated by white space.
        moses: Whether to undo Moses' escapes.
        keep_spaces: Whether to keep every space, for a language that is written with them.
    """
    line = _BPE_SEPARATOR.sub("", " ".join(line.split()))
    if moses:
        line = _MOSES_ESCAPE.sub(lambda match: _CHARACTERS_BY_ESCAPE[match[0]], line)
    return line if keep_spaces else _REDUNDANT_SPACE.sub("", line)
