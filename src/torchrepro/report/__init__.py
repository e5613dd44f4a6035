"""Evidence rendered as markdown and SVG."""
