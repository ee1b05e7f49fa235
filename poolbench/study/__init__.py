"""A comparison: its grid of runs, their execution, and what is concluded from them."""
