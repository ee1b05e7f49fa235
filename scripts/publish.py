"""Copy a command's reports to results/published, with only the files that they link to.

Usage: python scripts/publish.py FOLDER NAME
"""

import shutil
import sys
from pathlib import Path

from PIL import Image

from poolbench.results.manifest import MANIFEST

PUBLISHED = Path(__file__).parents[1] / "results/published"
LEFT_OUT = ("runs", "profiles", "ci", "outdated", ".lock")


def shrink(folder: Path) -> None:
    """Keeps each figure once, in 256 colours, and each study once, in its summary."""
    for pattern in "*.pdf", MANIFEST, "suite.json":
        for path in list(folder.rglob(pattern)):
            path.unlink()
    for path in folder.rglob("report.md"):
        path.write_text(path.read_text().replace(", and each figure has a PDF beside it", ""))
    for path in folder.rglob("*.png"):
        figure = Image.open(path).convert("RGB")
        figure.quantize(method=Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path)


def main(folder: str, name: str) -> None:
    shutil.rmtree(PUBLISHED / name, ignore_errors=True)
    shutil.copytree(folder, PUBLISHED / name, ignore=shutil.ignore_patterns(*LEFT_OUT))
    shrink(PUBLISHED / name)


if __name__ == "__main__":
    if len(sys.argv) != 3 or not Path(sys.argv[1], "report.md").exists():
        sys.exit(__doc__)
    main(*sys.argv[1:])
