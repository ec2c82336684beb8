"""Maps the character codes of symbol fonts to Unicode. In the Symbol font, "m" displays as "µ"."""

import re

_PRIVATE_USE_OFFSET = 0xF000  # Office stores the code 0x6D of a symbol font as either U+006D or U+F06D.
_SYMBOL_CHARACTERS = {
    **dict(enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_", 0x20)),
    **dict(enumerate("‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼", 0x60)),
    **dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA0)),
    0xF1: "⟩",
    0xF2: "∫",
}
# For the pictographic fonts: check marks, boxes, arrows and bullets only.
_CHARACTERS_BY_FONT = {
    "symbol": _SYMBOL_CHARACTERS,
    "wingdings": dict(
        zip(
            b"\xfb\xfc\xfd\xfe\x78\x6f\x70\x71\x72\xa8\xa1\x6c\x6e\x75\x76\x9f\xa7\xab\xd8"
            b"\xdf\xe0\xe1\xe2\xe7\xe8\xe9\xea\x28\x2a\x4a\x4c",
            "✗✓☒☑☒☐☐☐☐☐○●■◆❖•▪★➢←→↑↓←→↑↓☎✉☺☹",
            strict=True,
        )
    ),
    "wingdings 2": dict(zip(b"OPQRST\xa3\x2a", "✗✓☒☑☒☒☐☐", strict=True)),
    "wingdings 3": dict(zip(b"pqtu", "▲▼◀▶", strict=True)),
    "webdings": dict(zip(b"arc56", "✓✗☐▲▼", strict=True)),
}
_FONT_CODE_PATTERN = re.compile("[!-\xff\uf020-\uf0ff]")
_PRIVATE_USE_CODE_PATTERN = re.compile("[\uf020-\uf0ff]")


def is_symbol_font(font: str | None) -> bool:
    return (font or "").lower() in _CHARACTERS_BY_FONT


def decode_symbols(text: str, font: str | None, *, private_use_only: bool = False) -> str:
    """Return the characters that `text` displays in `font`, with U+FFFD for an unknown pictograph.

    If `private_use_only` is true, `font` applies only to the codes U+F020 to U+F0FF.
    """
    if (characters := _CHARACTERS_BY_FONT.get((font or "").lower())) is None:
        return text
    pattern = _PRIVATE_USE_CODE_PATTERN if private_use_only else _FONT_CODE_PATTERN
    return pattern.sub(lambda match: _decode_character(match[0], characters), text)


def _decode_character(character: str, characters: dict[int, str]) -> str:
    if character in ("\xa0", "\uf020"):
        return " "
    return characters.get(ord(character) % _PRIVATE_USE_OFFSET, "\ufffd")
