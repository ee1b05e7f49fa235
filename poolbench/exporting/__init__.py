"""A trained network as one file for other programs, and the check of that file."""
