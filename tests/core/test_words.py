"""Word edges."""

import pytest

from uie_distill.core.words import extend_to_words


@pytest.mark.parametrize(
    ("text", "part", "expected"),
    [
        ("I wouldn’t recommend it", "wouldn", "wouldn’t"),
        ("at O'Hare airport", "Hare", "O'Hare"),
        ("at O'Hare airport", "O", "O'Hare"),
        ("in Hawai'i now", "i now", "Hawai'i now"),
        ("Nokia's shop", "Nokia", "Nokia"),
        ("L'Italie et l'Europe", "Italie", "Italie"),
        ("the 'Fiat' brand", "Fiat", "Fiat"),
        ("रामायण है", "राम", "रामायण"),
    ],
)
def test_a_part_is_extended_to_its_word(text, part, expected):
    start = text.index(part)
    assert text[slice(*extend_to_words(text, start, start + len(part)))] == expected
