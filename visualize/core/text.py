"""Format labels and numbers as text, and estimate the width of that text."""

import unicodedata
from functools import lru_cache
from itertools import islice

MAX_LABEL_LENGTH = 28

# Slightly wider than Arial, so that a layout never depends on the installed fonts.
_EM_WIDTHS = {
    **dict.fromkeys(map(chr, range(32, 127)), 0.58),
    **dict.fromkeys("ABCDEFGHKNOPQRSTUVXYZ&w", 0.76),
    **dict.fromkeys("abcdeghknopqsuvxyz0123456789", 0.565),
    **dict.fromkeys("mMW@%…→←", 1.0),
    **dict.fromkeys("ftr()[]{}-/\\*·", 0.38),
    **dict.fromkeys(" .,:;'|!ijlI", 0.3),
    **dict.fromkeys("×−÷∂", 0.62),
}


def is_printable(character: str) -> bool:
    """Return whether `character` may appear in a label."""
    # Joiners shape emoji and several scripts. Other format characters can reorder a whole line.
    return character in "\u200c\u200d" or unicodedata.category(character) not in (
        "Cc", "Cf", "Cn", "Cs", "Zl", "Zp",
    )  # fmt: skip


def sanitize_label(label: object, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Return `label` without control characters, truncated to `max_length` characters."""
    printable = "".join(islice(filter(is_printable, str(label)), max_length + 1))
    return printable if len(printable) <= max_length else printable[: max_length - 1] + "…"


@lru_cache(maxsize=4096)
def _get_em_width(character: str) -> float:
    if character in _EM_WIDTHS:
        return _EM_WIDTHS[character]
    if unicodedata.combining(character):
        return 0.0
    if unicodedata.east_asian_width(character) in "WF":
        return 1.3 if unicodedata.category(character) == "So" else 1.02
    return 0.8 if character.islower() else 0.95


def measure_text(text: str, font_size: float) -> float:
    """Return an upper estimate of the width of `text` in pixels."""
    return sum(map(_get_em_width, text)) * font_size


def wrap_text(text: str, font_size: float, max_width: float) -> list[str]:
    """Split `text` at spaces into lines of at most `max_width` pixels."""
    lines: list[str] = []
    for word in text.split(" "):
        if lines and measure_text(f"{lines[-1]} {word}", font_size) <= max_width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def format_number(x: float, precision: int) -> str:
    """Format `x` to `precision` significant digits, keeping all integer digits below 1e6."""
    x = float(x) + 0.0  # Adding zero turns -0.0 into 0.0.
    text = f"{x:.{precision}g}"
    return f"{x:.0f}" if "e+" in text and abs(x) < 1e6 else text


def format_shape(shape: tuple[int, ...]) -> str:
    """Format `shape` as "2×3", or as a tuple if it has fewer than two axes."""
    return "×".join(map(str, shape)) if len(shape) > 1 else str(shape)


def format_count(quantity: int, noun: str) -> str:
    """Return `quantity` followed by the singular or plural of `noun`."""
    return f"{quantity:,} {noun}{'s' * (quantity != 1)}"
