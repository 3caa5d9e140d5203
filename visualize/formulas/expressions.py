"""Formulas that hold both plain text and LaTeX."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from visualize.core.text import format_number, format_shape
from visualize.core.value_formatting import Payload, build_value_label

# Precedence. `@` ranks below `×`, so that a formula with both always has parentheses.
COMPARISON, SUM, MATMUL, PRODUCT, POWER, ATOM = range(6)

type Infix = Literal["+", "−", "×", "@"]

# Sign -> (LaTeX, precedence of the result, of the first operand, of the other operands).
_INFIX_OPERATORS: dict[Infix, tuple[str, int, int, int]] = {
    "+": ("+", SUM, SUM, MATMUL),
    "−": ("-", SUM, SUM, MATMUL),
    "×": (r"\times", PRODUCT, PRODUCT, PRODUCT),
    "@": (r"\,", MATMUL, POWER, POWER),
}
# Escape in math mode, since MathJax and KaTeX disagree on escapes inside \text.
_LATEX_ESCAPES = {
    **{c: "\\" + c for c in "_{}$%&#"},
    **{"\\": r"\backslash", "^": r"{}^\wedge", "~": r"\sim", "<": r"\lt", ">": r"\gt"},
}


class Formula(NamedTuple):
    """An expression as plain text and as LaTeX, with the precedence of its outermost operator."""

    text: str
    latex: str
    precedence: int = ATOM

    def parenthesize(self, precedence: int) -> Formula:
        """Return this formula, in parentheses if its precedence is below `precedence`."""
        if self.precedence >= precedence:
            return self
        return Formula(f"({self.text})", rf"\left({self.latex}\right)")


def format_text(text: str) -> Formula:
    """Return `text` as upright text, with LaTeX's special characters escaped."""
    pieces = filter(None, re.split(r"([_{}$%&#\\^~<>])", text))
    latex = [
        f"{{{_LATEX_ESCAPES[p]}}}" if p in _LATEX_ESCAPES else rf"\text{{{p}}}" for p in pieces
    ]
    return Formula(text, "".join(latex))


def format_variable(name: str) -> Formula:
    """Return `name` as a variable. A name such as "w1" gets a subscript in LaTeX."""
    if match := re.fullmatch(r"([A-Za-z])([0-9]*)", name):
        return Formula(name, f"{match[1]}_{{{match[2]}}}" if match[2] else name)
    # A label such as "a+b" needs parentheses wherever it is an operand.
    return format_text(name)._replace(precedence=SUM if re.search(r"[-+−*×/÷@^=]", name) else ATOM)


def format_payload(payload: Payload, precision: int, is_gradient: bool = False) -> Formula:
    """Return `payload` as a number or a small matrix, or describe it if it is large."""
    if np.ndim(payload):
        label = build_value_label(payload, precision, is_gradient=is_gradient)
        if not label.grid:
            return format_text(
                f"{format_shape(np.shape(payload))} array" + f", {label}" * is_gradient
            )
        rows = r" \\ ".join(" & ".join(map(_format_latex_number, row)) for row in label.grid)
        return Formula(str(label), rf"\begin{{bmatrix}}{rows}\end{{bmatrix}}")
    text = format_number(float(payload), precision)
    return Formula(
        text, _format_latex_number(text), SUM if text[0] == "-" else ATOM - ("e" in text)
    )


def _format_latex_number(text: str) -> str:
    text = re.sub(r"e\+?(-?)0*(\d+)", r"{\\cdot}10^{\1\2}", text)
    return text.replace("inf", r"\infty").replace("nan", r"\text{nan}")


def format_derivative(output_name: str, input_name: str) -> Formula:
    """Return ∂`output_name`/∂`input_name`."""
    numerator, denominator = (
        f"({name})" if " " in name else format_variable(name).parenthesize(ATOM).text
        for name in (output_name, input_name)
    )
    upper, lower = format_variable(output_name).latex, format_variable(input_name).latex
    latex = rf"\frac{{\partial\,{upper}}}{{\partial\,{lower}}}"
    return Formula(f"∂{numerator}/∂{denominator}", latex, POWER)


def join_formulas(parts: Sequence[Formula], sign: Infix) -> Formula:
    """Join `parts` with the infix operator `sign`, adding parentheses where needed."""
    if len(parts) == 1:
        return parts[0]
    latex, precedence, first_precedence, other_precedence = _INFIX_OPERATORS[sign]
    parts = [
        parts[0].parenthesize(first_precedence),
        *(part.parenthesize(other_precedence) for part in parts[1:]),
    ]
    text = f" {sign} ".join(part.text for part in parts)
    return Formula(text, f" {latex} ".join(part.latex for part in parts), precedence)
