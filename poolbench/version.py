"""Which poolbench this is."""

import hashlib
from pathlib import Path

from . import __version__


def our_code() -> str:
    """The version and a digest of the source, since two checkouts of one version can differ."""
    # An install has these two folders inside the package, and a checkout has them beside it.
    files = [path for end in ("py", "j2") for path in Path(__file__).parent.rglob(f"[!.]*.{end}")]
    sources = sorted(p.read_bytes() for p in files if p.parent.name not in ("cli", "configs"))
    return f"{__version__} ({hashlib.sha256(b''.join(sources)).hexdigest()[:12]})"
