"""SVG elements, and the palette and fonts that every picture shares."""

from collections.abc import Iterable, Sequence
from functools import cache
from html import escape
from string import Template

from visualize.core.text import measure_text, wrap_text

type Point = tuple[float, float]

FONT_SIZE, SMALL_FONT_SIZE = 14, 13  # The small size is for notes and legends.
MARGIN = 14
THEMES = ("auto", "light", "dark")

# Role -> (light theme colour, dark theme colour).
_PALETTE = {
    "background": ("#ffffff", "#16181d"),
    "foreground": ("#1f2937", "#e5e7eb"),
    "line": ("#374151", "#c3c9d4"),
    "muted": ("#5b6472", "#a3abb8"),
    "gradient": ("#c2410c", "#fb9a57"),
    "input": ("#dbeafe", "#1e3a5f"),
    "parameter": ("#d9f5e3", "#17452f"),
    "constant": ("#f3f4f6", "#272b33"),
    "group": ("#eee9fd", "#372f5e"),
    "focus": ("#fde68a", "#6b5410"),
    "anomaly": ("#c8102e", "#ff8093"),
    # Blue is positive and orange negative everywhere, as in the plots and the playground.
    "positive": ("#1d5fc4", "#6aa9ff"),
    "negative": ("#e07b00", "#ffb454"),
}

# The rules are expanded for each theme, since the PNG and PDF converters do not support CSS
# variables.
_COLOR_RULES = Template(
    "& .background,& .op{fill:$background}& text{fill:$foreground}"
    "& .muted{fill:$muted}& .shape{stroke:$line}"
    "& .forward{stroke:$line}& .forward.arrowhead{fill:$line}& .backward{stroke:$gradient}"
    "& .backward.arrowhead,& text.gradient{fill:$gradient}& .input,& .output{fill:$input}"
    "& .parameter{fill:$parameter}& .constant,& .outside{fill:$constant;stroke:$muted}"
    "& .group{fill:$group}& .shape.focus{fill:$focus}& .rule{stroke:$muted}"
    "& .rule.gradient{stroke:$gradient}& text.anomaly,& .anomaly-marker{fill:$anomaly}"
    "& .shape.anomaly,& .rule.anomaly{stroke:$anomaly}"
    "& .positive{fill:$positive}& .negative{fill:$negative}"
    "& .positive-weight{stroke:$positive}& .negative-weight{stroke:$negative}"
)
_GEOMETRY_RULES = (
    "& text{white-space:pre}& .shape{stroke-width:1.2}& .output,& .shape.anomaly,& .shape.focus"
    "{stroke-width:2.2}"
    "& .forward,& .backward,& .rule,& .positive-weight,& .negative-weight{fill:none}"
    "& .forward,& .backward{stroke-width:1.25}& .arrowhead{stroke-width:0}& .blocked,& .outside,"
    "& .negative-weight{stroke-dasharray:5 3.5}& .constant{stroke-dasharray:1.5 2}"
    "& .constant.stack-layer{stroke-dasharray:none;stroke-width:.5}"
    "& .name{font-style:italic}"
    "& .anomaly,& .strong{font-weight:bold}"
)
_FONT_FAMILIES = (
    "Arial,Helvetica,'Liberation Sans','Noto Sans CJK KR','Malgun Gothic','Apple SD Gothic Neo',"
    "'Hiragino Sans','Yu Gothic',sans-serif"
)


@cache
def build_stylesheet(theme: str) -> str:
    """Return the CSS for `theme`, which is one of `THEMES`."""
    light, dark = (
        _COLOR_RULES.substitute({role: colors[i] for role, colors in _PALETTE.items()})
        for i in (0, 1)
    )
    adaptive = f"{light}@media(prefers-color-scheme:dark){{{dark}}}"
    rules = _GEOMETRY_RULES + {"auto": adaptive, "light": light, "dark": dark}[theme]
    # Scope each selector, so that an inline SVG does not style the rest of the page.
    return rules.replace("&", f".chainrule-{theme}")


def format_coordinate(x: float) -> str:
    """Format `x` with at most one decimal, to keep the SVG small."""
    return f"{x:z.1f}".removesuffix(".0")


def render_text(
    x: float,
    y: float,
    content: str,
    css_class: str = "",
    font_size: float = FONT_SIZE,
    anchor: str = "middle",
) -> str:
    """Return a `<text>` element for `content`, vertically centred on `y`."""
    attributes = f' class="{css_class}"' * bool(css_class.strip())
    attributes += f' font-size="{font_size}"' * (font_size != FONT_SIZE)
    attributes += f' text-anchor="{anchor}"' * (anchor != "middle")
    position = f'x="{format_coordinate(x)}" y="{format_coordinate(y + 0.35 * font_size)}"'
    return f"<text {position}{attributes}>{escape(content, quote=False)}</text>"


def render_small_text(
    x: float, y: float, content: str, css_class: str = "", anchor: str = "middle"
) -> str:
    """Return `render_text` for the same arguments, at `SMALL_FONT_SIZE`."""
    return render_text(x, y, content, css_class, SMALL_FONT_SIZE, anchor)


def render_rect(
    x: float, y: float, width: float, height: float, css_class: str, radius: float = 0
) -> str:
    """Return a `<rect>` element centred on (`x`, `y`), with corner `radius`."""
    left, top = format_coordinate(x - width / 2), format_coordinate(y - height / 2)
    return (
        f'<rect class="{css_class}" x="{left}" y="{top}" width="{format_coordinate(width)}" '
        f'height="{format_coordinate(height)}" rx="{format_coordinate(radius)}"/>'
    )


def render_path(path_data: str, css_class: str, extra_attributes: str = "") -> str:
    """Return a `<path>` element whose `d` attribute is `path_data`."""
    return f'<path class="{css_class}" d="{path_data}"{extra_attributes}/>'


def format_point(point: Point) -> str:
    """Format `point` as "x y" for path data."""
    return f"{point[0]:z.1f} {point[1]:z.1f}".replace(".0", "")


def render_polygon(points: Iterable[Point], css_class: str) -> str:
    """Return a closed `<path>` element through `points`."""
    return render_path("M" + "L".join(map(format_point, points)) + "z", css_class)


def render_group(children: Iterable[str], css_class: str, tooltip: str = "", **data: int) -> str:
    """Return a `<g>` element of `children`. Each item of `data` becomes a `data-` attribute."""
    attributes = "".join(f' data-{name}="{value}"' for name, value in data.items())
    title = f"<title>{escape(tooltip, quote=False)}</title>" if tooltip else ""
    return f'<g class="{css_class}"{attributes}>{title}{"".join(children)}</g>'


def render_document(
    body: str,
    size: Point,
    description: str,
    theme: str | None,
    legend: Sequence[tuple[str, str]] = (),
    notes: Sequence[str] = (),
) -> tuple[str, Point]:
    """Return a complete SVG document and its (width, height).

    The document has an opaque background, so it is legible on a page of any colour.

    Args:
        body: The SVG elements of the picture.
        size: The (width, height) of `body`.
        description: The accessible name.
        theme: One of `THEMES`, or None if the page supplies the stylesheet.
        legend: (SVG symbol, caption) pairs, drawn below `body`.
        notes: Paragraphs, drawn below the legend.
    """
    required_widths = [sum(measure_text(caption, SMALL_FONT_SIZE) + 44 for _, caption in legend)]
    required_widths += [measure_text(note, SMALL_FONT_SIZE) for note in notes]
    content_width = max(size[0], min(max(required_widths), 560))
    parts = [
        f'<g transform="translate({format_point(((content_width - size[0]) / 2, 0))})">{body}</g>'
    ]
    x, y = content_width, size[1] + 2
    for symbol, caption in legend:
        entry_width = 28 + measure_text(caption, SMALL_FONT_SIZE)
        if x + entry_width > content_width:
            x, y = 0, y + 20
        parts.append(
            f'<g class="legend" transform="translate({format_point((x + 11, y))})">{symbol}</g>'
        )
        parts.append(render_small_text(x + 28, y, caption, "muted", "start"))
        x += entry_width + 16
    y += 3
    for line in [
        line for note in notes for line in wrap_text(note, SMALL_FONT_SIZE, content_width)
    ]:
        y += 17
        content_width = max(content_width, measure_text(line, SMALL_FONT_SIZE))
        parts.append(render_small_text(0, y, line, "note", "start"))
    style_element = f"<style>{build_stylesheet(theme)}</style>" if theme else ""
    width, height = (
        round(content_width + 2 * MARGIN),
        round(y + 2 * MARGIN + (4 if legend or notes else -5)),
    )
    background = render_rect(
        width / 2 - MARGIN, height / 2 - MARGIN, width, height, "background", 6
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="chainrule-{theme}" width="{width}" '
        f'height="{height}" viewBox="{-MARGIN} {-MARGIN} {width} {height}" '
        f'font-family="{_FONT_FAMILIES}" font-size="{FONT_SIZE}" text-anchor="middle" '
        f'xml:space="preserve" role="img" aria-label="{escape(description)}">'
        f"{style_element}{background}{''.join(parts)}</svg>"
    ), (width, height)
