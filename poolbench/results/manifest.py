"""`poolbench-manifest.json`: the reports, tables and figures that poolbench wrote in a folder."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..storage import checksum
from .base import Model, StoredModel, omitted_if_none

MANIFEST = "poolbench-manifest.json"


class WrittenFile(Model):
    name: str  # relative to the folder
    sha256: str
    owner: str  # the output that it is part of, such as a comparison or one evaluation
    inputs: str | None = omitted_if_none()  # a digest of all that the output was made from


class Manifest(StoredModel):
    format: str = "poolbench manifest"
    format_version: int = 1
    files: list[WrittenFile] = []


def files_before_manifests(report: Path, kind: str, candidates: Iterable[Path]) -> dict[Path, str]:
    """The checksums of what 0.1.0 or 0.2.0 wrote with `report`. They marked their files instead."""
    text = report.read_bytes() if report.is_file() else b""
    if not re.search(rf"<!-- poolbench wrote this (failed_)?{kind} report".encode(), text):
        return {}
    contents = {path: path.read_bytes() for path in candidates if path.is_file()}
    return {
        path: checksum(content)
        for path, content in contents.items()
        if f"({path.relative_to(report.parent).as_posix()})".encode() in text
        or re.search(rb'poolbench|"layer/', content)
    }
