"""The command line: one file a subcommand. Nothing here imports torch before it is needed."""
