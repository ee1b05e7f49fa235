"""What both operators share: each output is one input element, named by an index."""
