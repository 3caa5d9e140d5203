"""Read the text of a diagram's SVG."""

from xml.etree import ElementTree


def get_texts(diagram, css_class=None):
    """Return the content of each `<text>`, or only of those in groups with `css_class`."""
    root = ElementTree.fromstring(diagram.svg)
    groups = root.findall(f".//*[@class='{css_class}']") if css_class else [root]
    return [text.text for group in groups for text in group.findall(".//{*}text")]


def join_texts(diagram):
    """Return all text of `diagram` as one string, so that wrapped notes can be searched."""
    return " ".join(get_texts(diagram))
