"""Styled lines, panels and glyphs."""
