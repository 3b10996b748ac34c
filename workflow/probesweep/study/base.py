"""What every part of the study file shares."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from probesweep.errors import suggestion


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                raise PydanticCustomError(
                    "unknown_key",
                    "unknown key. {cure}",
                    {"key": key, "cure": suggestion(str(key), cls.model_fields)},
                )
        return value


def refuse_repeats(values: Iterable[Hashable], what: str) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise ValueError(f"the {what} {value!r} is given {count} times. Keep one, or rename the others.")


def _printable(name: str) -> str:
    if not name.strip() or len(name) > 200 or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise ValueError("a name needs 1 to 200 characters, without line breaks or control characters.")
    return name


def _refuse_truth_values(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}.")
    return value


Name = Annotated[str, AfterValidator(_printable)]
Natural = Annotated[int, BeforeValidator(_refuse_truth_values), Field(ge=0, lt=2**63)]
Positive = Annotated[int, BeforeValidator(_refuse_truth_values), Field(ge=1, lt=2**63)]
