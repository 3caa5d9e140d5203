"""SVG and DOT output for laid-out scenes."""
