"""One run: its specification, its loop, its evaluation and its folder."""
