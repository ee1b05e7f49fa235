"""From tables of scores to verdicts. docs/method.md gives the reasoning."""
