"""The base class and the value types that all sections of the study file share."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

from probesweep.errors import suggestion


class Section(BaseModel):
    """A mapping in the study file. An unknown key is an error that suggests the nearest known one."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in value:
            if key not in known:
                problem = cls.describe_unknown_key(str(key), known)
                raise PydanticCustomError("unknown_key", "{problem}", {"key": key, "problem": problem})
        return value

    @classmethod
    def describe_unknown_key(cls, key: str, known: list[str]) -> str:
        return f"unknown key. {suggestion(key, known)}"


def describe_error(error: ErrorDetails) -> tuple[list[int | str], str]:
    """The location of a validation error among the keys, and a sentence that says what is wrong."""
    # pydantic adds the branch of a union to the location.
    location = [p for p in error["loc"] if not set(str(p)) & set("<[")]
    if error["type"] == "unknown_key":
        location.append(str(error["ctx"]["key"]))
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if error["type"] == "missing":
        problem = "this key is required."
    elif error["type"] in ("value_error", "unknown_key"):
        problem = error["msg"].removeprefix("Value error, ")
    else:
        expected = error["msg"].split(" or instance of ")[0].replace("Input should be", "expected")
        problem = f"{expected}; found {error['input']!r:.80}."
    return location, f"{key}: {problem}" if key else problem


def refuse_repeats(values: Iterable[Hashable], what: str) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"the {what} {value!r} is given {count} times. Keep one, or rename the others.")


def as_list(value: Any) -> Any:
    """A validator for keys that take either a list or a single value."""
    return value if isinstance(value, list) else [value]


def _check_name(name: str) -> str:
    has_control_characters = any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    if not name.strip() or len(name) > 200 or has_control_characters:
        raise ValueError("a name needs 1 to 200 characters, without line breaks or control characters.")
    return name


def _refuse_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}.")
    return value


def _require_a_unit(size: ByteSize) -> ByteSize:
    if size < 10_000:
        raise ValueError(f"that is {int(size)} bytes. Give a unit, as in 100GB.")
    return size


Name = Annotated[str, AfterValidator(_check_name)]
Natural = Annotated[int, BeforeValidator(_refuse_booleans), Field(ge=0, lt=2**63)]
Names = Annotated[list[Name], BeforeValidator(as_list), Field(min_length=1)]
Positive = Annotated[int, BeforeValidator(_refuse_booleans), Field(ge=1, lt=2**63)]
Size = Annotated[ByteSize, AfterValidator(_require_a_unit)]
