"""Groups of related pictures, such as one patient's, which stay on one side of every split."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from ..config.schema import AUTO, FOLDER
from ..errors import InputError
from .columns import find_headings, plain_heading
from .labels import is_missing

GROUP_HEADINGS = [
    heading
    for kind in ("patient", "subject", "participant", "video", "lesion")
    for heading in (f"id{kind}", *(kind + end for end in ("id", "uid", "no", "number", "name", "")))
]


@dataclass(frozen=True, eq=False)
class Groups:
    by: str  # what gives them, such as "column patient_id"
    names: np.ndarray  # (N,) text, which is empty for a picture in no group


def group_columns(headings: Collection[str], group_by: str | None, used: list[str]) -> list[str]:
    """The column that `data.group_by` names, or those with a usual heading, apart from `used`."""
    if group_by == AUTO:
        return [found for found in find_headings(headings, GROUP_HEADINGS) if found not in used]
    return find_headings(headings, [group_by]) if group_by and "(" not in group_by else []


def group_ids(cells: Mapping[str, Any]) -> tuple[str, ...]:
    """From a row's cells in `group_columns`, by heading: those that are filled, with their kind."""
    return tuple(
        f"{plain_heading(heading)} {str(cell).casefold()}"
        for heading, cell in cells.items()
        if cell is not None and not is_missing(str(cell))
    )


def group_names(ids: Sequence[tuple[str, ...]]) -> np.ndarray:
    """Each picture's first id. A lesion whose patient is named in another row takes that one."""
    firsts = {other: found[0] for found in reversed(ids) for other in found[1:]}
    return np.array([firsts.get(found[0], found[0]) if found else "" for found in ids])


def groups_of_paths(files: Sequence[str], group_by: str | None) -> Groups | None:
    """By each picture's folder, or by what a pattern captures. None for any other `group_by`."""
    if group_by == FOLDER:  # by its name alone, since one patient may have a folder in two classes
        return Groups("their folder", np.array([PurePosixPath(f).parent.name for f in files]))
    if not group_by or "(" not in group_by:
        return None
    try:
        pattern = re.compile(group_by)
    except re.error as error:
        raise InputError(f"data.group_by: {group_by} is no regular expression: {error}.") from None
    names = []
    for file in files:
        if not (found := pattern.search(file if "/" in group_by else PurePosixPath(file).name)):
            raise InputError(f"data.group_by: {group_by} does not match {file}. Correct it.")
        names.append("/".join(found.groups("")) or found[0])
    return Groups(f"the pattern {group_by}", np.array(names))
