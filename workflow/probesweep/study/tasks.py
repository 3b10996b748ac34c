"""Entries of `tasks`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from probesweep.study.base import Name, Positive, Section, refuse_repeats


class CatalogueTask(Section):
    """A built-in task, or a BLiMP paradigm or phenomenon, by name."""

    name: Name


class BlimpTask(Section):
    name: Name
    blimp: list[str] = Field(min_length=1)

    @field_validator("blimp", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class GrammarTask(Section):
    """Minimal pairs from the demo's synthetic grammar."""

    name: Name
    grammar: str
    pairs: Positive = Field(default=500, ge=25)


class FileTask(Section):
    name: Name
    file: str
    text: str | None = None
    label: str | None = None
    good: str | None = None
    bad: str | None = None
    group: str | None = None
    split: str | None = None
    ordered: bool | list[str | bool | int | float] = False
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: Literal["csv", "literal"] | None = None
    rows_per_class: Positive | None = None

    @field_validator("text", "label", "good", "bad", "group", "split", "sheet", mode="before")
    @classmethod
    def _a_name_may_be_a_number(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("expected the name of a column or sheet. Put a name like yes or no in quotes.")
        return str(value) if isinstance(value, int) else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode("utf-8" if value is None else value)
        except (LookupError, ValueError):
            raise ValueError(f"unknown encoding {value!r}. Try utf-8, cp1252, mac_roman or cp850.") from None
        return value

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value in ("tab", "\\t"):
            return "\t"
        if value is not None and (len(value) != 1 or value in '" \r\n'):
            raise ValueError('expected `tab` or one character, such as ";", other than a quote or a space.')
        return value

    @model_validator(mode="after")
    def _one_kind_of_label(self) -> Self:
        if (self.good is None) != (self.bad is None):
            raise ValueError("`good` and `bad` go together: name both columns.")
        if self.good is not None and (self.text or self.label):
            raise ValueError("give either `text` and `label`, or `good` and `bad`.")
        if self.good is not None and self.ordered:
            raise ValueError("pairs have no grades. Remove `ordered`.")
        if self.rows_per_class and (self.good is not None or self.group is not None):
            raise ValueError("`rows_per_class` would break up groups and pairs. Remove it, or cut the file.")
        if isinstance(self.ordered, list):
            if len(self.ordered) < 2:
                raise ValueError("`ordered` needs at least two grades, from the lowest to the highest.")
            refuse_repeats(self.ordered, "grade")
        return self


def _kind(value: Any) -> str:
    keys = set(value if isinstance(value, dict) else getattr(type(value), "model_fields", ()))
    for key in ("file", "blimp", "grammar"):
        if key in keys:
            return f"<{key}>"
    # A misspelt `file` must be reported as such, and not as an unknown built-in task.
    return "<file>" if keys - {"name"} else "<catalogue>"


TaskSpec = Annotated[
    Annotated[CatalogueTask, Tag("<catalogue>")]
    | Annotated[BlimpTask, Tag("<blimp>")]
    | Annotated[GrammarTask, Tag("<grammar>")]
    | Annotated[FileTask, Tag("<file>")],
    Discriminator(_kind),
    BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
]
