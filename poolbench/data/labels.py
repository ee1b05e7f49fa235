"""What a label's text may mean besides one class: no label, or several."""

import re
from collections.abc import Collection

from ..errors import InputError

# As spreadsheets, R, SQL, pandas and Roboflow write it. `None` and `?` are often real classes.
_MISSING = re.compile(
    r"|#[A-Z/0]+[!?]|#N/?[AVD]|N/?A|n/a|<NA>|NaN|nan|NULL|null|\\N|[Uu]nlabell?ed"
)
_BETWEEN_LABELS = re.compile(r"""[\s|;,+&/\[\]'"]+""")


def is_missing(text: str) -> bool:
    return bool(_MISSING.fullmatch(text))


def refuse_several_labels(classes: Collection[str]) -> None:
    """A label that joins others, such as cat|dog, would otherwise be learnt as one more class."""
    parts = {name: [*filter(None, _BETWEEN_LABELS.split(name))] for name in classes}
    single = {of_part[0] for of_part in parts.values() if len(of_part) == 1}
    for name, of_part in parts.items():
        if len(of_part) > 1 and ("|" in name or single.issuperset(of_part)):
            raise InputError(
                f"data.source: the label {name} names several classes, and multi-label data is not "
                "supported. Give each picture one class. If it is one class, or to leave out such "
                "pictures, list the classes in data.classes."
            )
