"""Text, SVG elements, value formatting and options, which every other subpackage uses."""
