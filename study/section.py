"""What all sections share. Each key is declared once, in its section, and the reference page is made from that."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr

from ..core.paths import OPTION_KEYS

T = TypeVar("T")
OneOrMore = Annotated[
    list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value]), Field(min_length=1)
]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Bands = OneOrMore[Annotated[int, Field(ge=1)]]


def file_or_table(value: Any) -> Any:
    """A file alone will do for a section, and the file's options stand among the section's own keys."""
    keys = dict(value) if isinstance(value, dict) else {"file": value}
    if options := {key: keys.pop(key) for key in OPTION_KEYS if key in keys}:
        keys["file"] = options | {"file": keys.get("file")}
    return keys


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)
    _key: str = PrivateAttr("")
    _name: str = PrivateAttr("")

    def key(self, field: str = "") -> str:
        """The dotted key of the section or one of its fields, for messages."""
        return ".".join(filter(None, [self._key, field]))

    def place(self, key: str, name: str) -> None:
        self._key, self._name = key, name


class Named(Section):
    @property
    def name(self) -> str:
        return self._name
