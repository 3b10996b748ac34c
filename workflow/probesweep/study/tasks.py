"""Entries of `tasks`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from probesweep.study.base import Name, Positive, Section, refuse_repeats
from probesweep.study.models import Pooling

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")


def _one_is_a_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _a_name_may_be_a_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected the name of a column or sheet. Put a name like yes or no in quotes.")
    return str(value) if isinstance(value, int) else value


Column = Annotated[str, BeforeValidator(_a_name_may_be_a_number)]


class _AnyTask(Section):
    name: Name
    pooling: Pooling | None = None


class CatalogueTask(_AnyTask):
    """A built-in task, or a BLiMP paradigm or phenomenon, by name."""

    task: str | None = None  # its name in the catalogue, where that is not `name`
    part: Split | None = None


class BlimpTask(_AnyTask):
    blimp: Annotated[list[str], BeforeValidator(_one_is_a_list)] = Field(min_length=1)


class GrammarTask(_AnyTask):
    """Minimal pairs from the demo's synthetic grammar."""

    grammar: str
    pairs: Positive = Field(default=500, ge=25)


class FileTask(_AnyTask):
    file: str | dict[str, str]
    text: Column | None = None
    label: Column | None = None
    text_pair: Column | None = None
    span: Annotated[list[Column], BeforeValidator(_one_is_a_list), Field(min_length=1, max_length=2)] | None = None
    span_unit: Literal["characters", "words"] | None = None
    target: Column | None = None
    good: Column | None = None
    bad: Column | None = None
    group: Column | None = None
    split: Column | None = None
    ordered: bool | list[str | bool | int | float] = False
    bins: Positive | None = Field(default=None, ge=2)
    unlabelled: Annotated[list[str | int], BeforeValidator(_one_is_a_list)] | None = None
    rows_per_class: Positive | None = None
    format: Literal["table", "tokens", "conllu"] | None = None
    header: bool | None = None
    sheet: Column | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: Literal["csv", "backslash", "literal"] | None = None

    @property
    def files(self) -> dict[str | None, str]:
        """By split. A lone file has none."""
        return {None: self.file} if isinstance(self.file, str) else {split: self.file[split] for split in self.file}

    @field_validator("file", mode="before")
    @classmethod
    def _one_file_or_one_a_split(cls, value: Any) -> Any:
        if isinstance(value, str):
            return value
        files = {"dev" if k == "validation" else k: v for k, v in value.items()} if isinstance(value, dict) else {}
        paths = all(isinstance(path, str) for path in files.values())
        if not (paths and {"train", "test"} <= set(files) <= set(SPLITS) and len(files) == len(value)):
            raise ValueError("expected one path, or {train: PATH, test: PATH} with an optional `dev`.")
        return {split: files[split] for split in SPLITS if split in files}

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
        for keys in (("good", "text_pair", "span", "target"), ("good", "bins"), ("good", "unlabelled")):
            if len(given := [key for key in keys if getattr(self, key) is not None]) > 1:
                raise ValueError(f"`{given[0]}` and `{given[1]}` do not go together. Remove one.")
        if (self.span is None) != (self.span_unit is None):
            raise ValueError("`span` and `span_unit` (characters or words) go together: give both.")
        if self.split is not None and not isinstance(self.file, str):
            raise ValueError("the files are the splits. Remove `split`.")
        if self.bins and isinstance(self.ordered, list):
            raise ValueError("`bins` makes the grades. Remove `ordered`.")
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
    return "<catalogue>" if keys & {"task", "part"} or keys <= {"name", "pooling"} else "<file>"


TaskSpec = Annotated[
    Annotated[CatalogueTask, Tag("<catalogue>")]
    | Annotated[BlimpTask, Tag("<blimp>")]
    | Annotated[GrammarTask, Tag("<grammar>")]
    | Annotated[FileTask, Tag("<file>")],
    Discriminator(_kind),
    BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
]
