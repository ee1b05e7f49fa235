"""The base classes of all results, and their JSON files."""

import json
import math
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import InputError
from ..storage import digest, write_atomically

ALPHA = 0.05
MIN_SEEDS, MIN_IMAGES = 2, 10  # that a verdict needs

Verdict = Literal["better", "worse", "same", "unclear"]


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


def omitted_if_none() -> Any:
    """The default of a field whose key is left out of the JSON where it does not apply."""
    return Field(default=None, exclude_if=lambda value: value is None)


def finite(value: float) -> float | None:
    """JSON has no NaN or infinity, so results store them as None."""
    return float(value) if math.isfinite(value) else None


def json_key(key: str) -> Any:
    """The declaration of a field whose JSON key is a Python keyword."""
    return Field(validation_alias=key, serialization_alias=key)


class Interval(Model):
    """An estimate with its 95% confidence interval. What is unknown is None."""

    mean: float | None = None
    low: float | None = None
    high: float | None = None


def with_ends(name: str, value: Interval) -> dict[str, object]:
    """An interval as three columns of a table."""
    return {name: value.mean, f"{name}_low": value.low, f"{name}_high": value.high}


class StoredModel(Model):
    """A result with a JSON file that states its format and version, and ends with a checksum.

    A subclass gives both fields their defaults. A key that a later version adds has a default
    too; any other change between versions belongs in `migrate`.
    """

    format: str
    format_version: int
    path: Path | None = Field(default=None, exclude=True, repr=False)  # the file, once it has one

    @classmethod
    def migrate(cls, stored: dict[str, Any]) -> None:
        """Bring the JSON of an earlier version up to date, in place."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_stored(path, [cls])

    def write(self, path: Path) -> None:
        stored = self.model_dump()
        write_atomically(path, f"{_indented(stored | {'checksum': digest(stored)})}\n".encode())


def read_stored[Stored: StoredModel](path: Path, kinds: list[type[Stored]]) -> Stored:
    """The result in a file that has the format of one of `kinds`."""
    by_format = {kind.model_fields["format"].default: kind for kind in kinds}
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError):
        raise damaged(path, "it is cut off, or is not JSON") from None
    if not isinstance(stored, dict) or not (kind := by_format.get(str(stored.get("format")))):
        raise InputError(f"{path} is not a {' or '.join(by_format)} file. Check the path.")
    newest = kind.model_fields["format_version"].default
    if (version := stored.get("format_version")) not in range(1, newest + 1):
        raise InputError(
            f"{path} has format version {version}, and this poolbench reads up to version "
            f"{newest}. Upgrade poolbench."
        )
    if stored.pop("checksum", None) != digest(stored):
        raise damaged(path, "its content does not match its checksum")
    try:
        kind.migrate(stored)
        return kind.model_validate(stored | {"path": path})
    except KeyError as error:
        raise damaged(path, f"it has no key {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise damaged(path, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def _indented(value: Any, indent: str = "\n") -> str:
    """JSON with each list of numbers on one line, since a confusion matrix can have millions."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        items = (f"{inner}{json.dumps(key)}: {_indented(v, inner)}" for key, v in value.items())
        return f"{{{','.join(items)}{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | list):
        return f"[{','.join(inner + _indented(item, inner) for item in value)}{indent}]"
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged: {cause}. Restore it from a copy, or create it again.")
