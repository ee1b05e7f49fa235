"""Markdown reports and their figures, made from stored results only."""
