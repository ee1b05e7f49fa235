"""Packaged studies: the name of each YAML file here is a CONFIG."""
