"""What a study is: its schema, its YAML, and the command line's changes to it."""

from importlib.resources import files
from pathlib import Path

DEFAULT_CONFIG = "quickstart"
AUTO_CONFIG = "auto"  # the default for the user's own data


def packaged_configs() -> dict[str, Path]:
    folder = Path(str(files("poolbench.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"), key=lambda path: path.stem)}
