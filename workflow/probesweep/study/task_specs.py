"""The entries of `tasks` in the study file."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from probesweep.study.base import Name, Names, Positive, Section, as_list, refuse_repeats
from probesweep.study.model_specs import Pooling

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")
# A file task may set at most one key of each tuple.
_EXCLUSIVE_KEYS = (("good", "text_pair", "span", "target"), ("good", "bins"), ("good", "unlabelled"))
_KEYS_OF_OTHER_KINDS = ("file", "blimp", "grammar")  # an entry without any of these is a built-in task
SWAP_KEYS = ("base", "source", "base_next", "source_next")
_NOT_WITH_VALUE = ("label", "good", "base", "ordered", "bins", "rows_per_class")
_NOT_WITH_SWAPS = ("text", "text_pair", "span", "target", "good", "ordered", "bins", "unlabelled", "rows_per_class")


def _column_name(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected the name of a column or sheet. Put a name like yes or no in quotes.")
    return str(value) if isinstance(value, int) else value


Column = Annotated[str, BeforeValidator(_column_name)]


class _TaskSection(Section):
    name: Name
    pooling: Pooling | None = None
    rows: Positive | None = None  # the size of a fixed sample of whole groups
    rows_per_class: Positive | None = None
    probes: Names | None = None  # those of the study's probes that run on it
    suite: Name | None = None  # the report sums up the tasks of a suite in one row

    @model_validator(mode="after")
    def _has_one_kind_of_sample(self) -> Self:
        if self.rows and self.rows_per_class:
            raise ValueError("`rows` and `rows_per_class` do not go together. Remove one.")
        return self


class CatalogueTask(_TaskSection):
    """A built-in task or suite, or a BLiMP paradigm or phenomenon, by name."""

    task: str | None = None  # its name in the catalogue, if that differs from `name`
    part: Split | None = None

    @classmethod
    def describe_unknown_key(cls, key: str, known: list[str]) -> str:
        if key in FileTask.model_fields:
            return "this key is only for a task with `file`. Add `file`, or for a built-in task remove the key."
        # The key may be a misspelling of one that would make this another kind of task.
        return super().describe_unknown_key(key, [*known, *_KEYS_OF_OTHER_KINDS])


class BlimpTask(_TaskSection):
    """All pairs of some BLiMP paradigms and phenomena."""

    blimp: Annotated[list[str], BeforeValidator(as_list)] = Field(min_length=1)


class GrammarTask(_TaskSection):
    """Minimal pairs, or the pairs of an interchange task, from the demo's synthetic grammar."""

    grammar: str
    pairs: Positive = Field(default=500, ge=25)


class FileTask(_TaskSection):
    """A task from the user's own file. docs/task-files.md describes the keys."""

    file: str | dict[str, str]
    text: Column | None = None
    label: Column | None = None
    value: Column | None = None
    text_pair: Column | None = None
    span: Annotated[list[Column], BeforeValidator(as_list), Field(min_length=1, max_length=2)] | None = None
    span_unit: Literal["characters", "words"] | None = None
    target: Column | None = None
    good: Column | None = None
    bad: Column | None = None
    base: Column | None = None
    source: Column | None = None
    base_next: Column | None = None
    source_next: Column | None = None
    group: Column | None = None
    split: Column | None = None
    ordered: bool | list[str | bool | int | float] = False
    bins: Positive | None = Field(default=None, ge=2)
    unlabelled: Annotated[list[str | int], BeforeValidator(as_list)] | None = None
    format: Literal["table", "tokens", "conllu"] | None = None
    header: bool | None = None
    comments: bool | None = None  # whether lines that start with # are comments
    sheet: Column | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: Literal["csv", "backslash", "literal"] | None = None

    @property
    def files(self) -> dict[str | None, str]:
        """The path of each split. A single file has the key None."""
        return {None: self.file} if isinstance(self.file, str) else {split: self.file[split] for split in self.file}

    @field_validator("file", mode="before")
    @classmethod
    def _check_file(cls, value: Any) -> Any:
        if isinstance(value, str):
            return value
        if isinstance(value, dict) and all(isinstance(path, str) for path in value.values()):
            files = {"dev" if split == "validation" else split: path for split, path in value.items()}
            has_dev_twice = len(files) < len(value)
            if {"train", "test"} <= set(files) <= set(SPLITS) and not has_dev_twice:
                return {split: files[split] for split in SPLITS if split in files}
        raise ValueError("expected one path, or {train: PATH, test: PATH} with an optional `dev`.")

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode("utf-8" if value is None else value)
        except (LookupError, ValueError):
            raise ValueError(f"unknown encoding {value!r}. Try utf-8, cp1252, mac_roman or cp850.") from None
        return value

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, value: str | None) -> str | None:
        if value in ("tab", "\\t"):
            return "\t"
        if value is not None and (len(value) != 1 or value in '" \r\n'):
            raise ValueError('expected `tab` or one character, such as ";", other than a quote or a space.')
        return value

    @model_validator(mode="after")
    def _check_swap_keys(self) -> Self:
        missing = [key for key in SWAP_KEYS if getattr(self, key) is None]
        if len(missing) == len(SWAP_KEYS):
            return self
        if missing:
            raise ValueError(f"`base`, `source`, `base_next` and `source_next` go together. Add `{missing[0]}`.")
        for key in _NOT_WITH_SWAPS:
            if getattr(self, key):
                raise ValueError(f"`base` and `{key}` do not go together. Remove one.")
        return self

    @model_validator(mode="after")
    def _check_key_combinations(self) -> Self:
        for key in _NOT_WITH_VALUE if self.value is not None else ():
            if getattr(self, key):
                raise ValueError(f"a task with `value` is a regression, which has no `{key}`. Remove one of them.")
        if (self.good is None) != (self.bad is None):
            raise ValueError("`good` and `bad` go together: name both columns.")
        if self.good is not None and (self.text or self.label):
            raise ValueError("give either `text` and `label`, or `good` and `bad`.")
        if self.good is not None and self.ordered:
            raise ValueError("minimal pairs have no ordered labels. Remove `ordered`.")
        if self.rows_per_class and (self.good is not None or self.group is not None):
            raise ValueError("`rows_per_class` would break up groups and pairs. Use `rows`.")
        for keys in _EXCLUSIVE_KEYS:
            given = [key for key in keys if getattr(self, key) is not None]
            if len(given) > 1:
                raise ValueError(f"`{given[0]}` and `{given[1]}` do not go together. Remove one.")
        if (self.span is None) != (self.span_unit is None):
            raise ValueError("`span` and `span_unit` (characters or words) go together: give both.")
        if self.split is not None and not isinstance(self.file, str):
            raise ValueError("`file` already names a file for each split. Remove `split`.")
        if self.bins and isinstance(self.ordered, list):
            raise ValueError("`bins` already makes ordered classes. Remove `ordered`.")
        if isinstance(self.ordered, list):
            if len(self.ordered) < 2:
                raise ValueError("`ordered` needs at least two grades, from the lowest to the highest.")
            refuse_repeats(self.ordered, "grade")
        return self


def _task_kind(value: Any) -> str:
    """Which class an entry has. The angle brackets let error messages tell these tags from the study's keys."""
    keys = set(value if isinstance(value, dict) else getattr(type(value), "model_fields", ()))
    for key in _KEYS_OF_OTHER_KINDS:
        if key in keys:
            return f"<{key}>"
    return "<catalogue>"


TaskSpec = Annotated[
    Annotated[CatalogueTask, Tag("<catalogue>")]
    | Annotated[BlimpTask, Tag("<blimp>")]
    | Annotated[GrammarTask, Tag("<grammar>")]
    | Annotated[FileTask, Tag("<file>")],
    Discriminator(_task_kind),
    BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
]
