"""Generate the package's character table from the Unicode data of Python and of `regex`.

Bundled models were trained on this table's char ids and scripts, so a changed table changes their results.
"""

import unicodedata

import numpy as np
import regex
from safetensors.numpy import save

from corpusflow.text import char_table

# In each of these mappings, a later pattern overrides an earlier one.
SCRIPT_PATTERNS = {
    char_table.LETTER: r"[\p{L}\p{M}]",
    char_table.DIGIT: r"\p{Nd}",
    char_table.LATIN: r"[\p{Latin}&&\p{L}]",
    char_table.HAN: r"[\p{Han}〆]",
    char_table.KATAKANA: r"[\p{Katakana}ー]",
    char_table.HIRAGANA: r"\p{Hiragana}",
}
BREAK_CLASS_PATTERNS = {
    char_table.EXTEND: r"\p{GCB=Extend}",
    char_table.INDIC_EXTEND: r"\p{InCB=Extend}",
    char_table.SPACING_LINKER: r"\p{InCB=Linker}",
    char_table.LINKER: r"[\p{InCB=Linker}&&\p{GCB=Extend}]",
    char_table.ZWJ: r"\p{GCB=ZWJ}",
    char_table.SPACING_MARK: r"\p{GCB=SpacingMark}",
    char_table.PREPEND: r"\p{GCB=Prepend}",
    char_table.REGIONAL_INDICATOR: r"\p{GCB=Regional_Indicator}",
    char_table.JAMO_L: r"\p{GCB=L}",
    char_table.JAMO_V: r"\p{GCB=V}",
    char_table.JAMO_T: r"\p{GCB=T}",
}
ROLE_PATTERNS = {
    char_table.CONTROL: r"\p{GCB=Control}",
    char_table.PICTOGRAPH: r"\p{Extended_Pictographic}",
    char_table.CONSONANT: r"\p{InCB=Consonant}",
}
MARK_FLAG_PATTERNS = {
    # Optional marks, such as stress accents and Arabic short vowels, would only make known words unknown.
    char_table.SPELLING_MARK: (
        r"[[\p{L}\p{M}]--[\p{Inherited}\p{Common}\p{Arabic}\p{Hebrew}\p{Syriac}\p{Cyrillic}\p{ccc=7}]]"
    ),
    # Tag characters are invisible too, but they distinguish flags.
    char_table.IGNORABLE: r"[[\p{DI}\p{Emoji_Modifier}]--[\p{Block=Tags}\p{L}]]",
}


def classify_code_points(patterns: dict[int, str], default: int) -> np.ndarray:
    """Return, for each code point, the key of the last pattern that matches it, or `default`."""
    all_characters = "".join(map(chr, range(char_table.CODE_POINT_COUNT)))
    classes = np.full(char_table.CODE_POINT_COUNT, default, np.uint32)
    for value, pattern in patterns.items():
        for match in regex.finditer(f"(?V1){pattern}+", all_characters):
            classes[match.start() : match.end()] = value
    return classes


def normalise_character(character: str) -> int:
    """Return the code point that a model sees for `character`."""
    if character.isspace():
        return char_table.SPACE
    if character == "\0":
        return 0xFFFD  # The char id 0 is the padding between rows.
    normalised = unicodedata.normalize("NFKC", character)
    return ord(normalised[0] if len(normalised) == 1 or decomposes_to_marks(character) else character)


def decomposes_to_marks(character: str) -> bool:
    """Return whether NFKC turns `character` into a base and combining marks."""
    normalised = unicodedata.normalize("NFKC", character)
    return (
        len(normalised) > 1
        and all(map(unicodedata.combining, normalised[1:]))
        and not normalised[0].isspace()
    )


def build_compositions() -> dict[int, int]:
    """Map `base << 16 | mark` to the character that they compose to, in whatever order marks were typed."""
    characters = [chr(code_point) for code_point in range(0xD800)]
    marks_by_base: dict[str, set[str]] = {}
    for character in characters:
        base, *marks = unicodedata.normalize("NFD", character)
        if marks and not "\u1100" <= base <= "\u11ff":  # Hangul is composed arithmetically.
            marks_by_base.setdefault(base, set()).update(marks)
    compositions = {}
    for base in characters:
        for mark in marks_by_base.get(unicodedata.normalize("NFD", base)[0], ()):
            if len(composed := unicodedata.normalize("NFC", base + mark)) == 1:
                compositions[ord(base) << 16 | ord(mark)] = ord(composed)
    return compositions


def build_decompositions() -> dict[int, int]:
    """Map `composed << 16` to `base << 16 | mark`."""
    decompositions = {}
    for code_point in range(1 << 16):
        parts = unicodedata.decomposition(chr(code_point)).split()
        if len(parts) == 2 and not parts[0].startswith("<"):
            decompositions[code_point << 16] = int("".join(parts), 16)
    return decompositions


def build_char_table() -> np.ndarray:
    """Return the table in the layout that `load_char_table` documents."""
    characters = list(map(chr, range(char_table.CODE_POINT_COUNT)))
    normalised = np.array(list(map(normalise_character, characters)), np.uint32)
    scripts = classify_code_points(SCRIPT_PATTERNS, char_table.SIGN)[normalised]
    scripts[normalised == char_table.SPACE] = char_table.BLANK
    # Characters beyond 16 bits share the char ids that surrogates leave unused.
    is_supplementary = normalised > char_table.CHAR_ID_MASK
    entries = np.where(is_supplementary, 0xD800 + normalised % 0x800, normalised)
    entries |= scripts << char_table.SCRIPT_SHIFT
    entries |= classify_code_points(BREAK_CLASS_PATTERNS, 0) << char_table.BREAK_CLASS_SHIFT
    entries |= classify_code_points(ROLE_PATTERNS, 0) << char_table.ROLE_SHIFT
    entries |= classify_code_points(MARK_FLAG_PATTERNS, 0)
    entries[0xFF66:0xFFA0] |= char_table.HALF_WIDTH_KANA
    entries[0xD800:0xE000] |= char_table.SURROGATE
    entries[is_supplementary | list(map(decomposes_to_marks, characters))] |= char_table.AMBIGUOUS_ID
    pairs = dict(sorted((build_compositions() | build_decompositions()).items()))
    return np.concatenate([entries, list(pairs), list(pairs.values())]).astype(np.uint32)


def main() -> None:
    """Write the table as run-length encoded differences."""
    differences = np.diff(build_char_table(), prepend=np.uint32(0))
    run_starts = np.flatnonzero(np.diff(differences, prepend=differences[0] + 1))
    run_lengths = np.diff(run_starts, append=len(differences)).astype(np.int32)
    char_table.TABLE_FILE.write_bytes(save({"steps": differences[run_starts], "repeats": run_lengths}))


if __name__ == "__main__":
    main()
