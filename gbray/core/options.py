"""The base of every typed option block, and its errors in the user's words."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from gbray.core.errors import InputError, suggest


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            unknown = [str(key) for key in given if key not in cls.model_fields]
            if unknown:
                raise ValueError(" ".join(f"unknown key '{key}'. {suggest(key, cls.model_fields)}" for key in unknown))
        return given


OptionsT = TypeVar("OptionsT", bound=Options)


def parse(kind: type[OptionsT], given: object, where: str = "") -> OptionsT:
    """Validate `given`, naming each fault by its dotted path below `where`."""
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise InputError("\n".join(_describe(fault, where) for fault in error.errors())) from None


def _describe(fault: Mapping[str, Any], where: str) -> str:
    path = ".".join(str(part) for part in (where, *fault["loc"]) if part != "")
    if fault["type"] == "value_error":
        reason = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        reason = "is required."
    elif fault["type"] == "literal_error":
        choices = fault["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        reason = f"{fault['input']!r} is not a valid choice. {suggest(str(fault['input']), choices)}"
    else:
        reason = f"{fault['msg'].removeprefix('Input ')}, but is {fault['input']!r}."
    return f"{path}: {reason}" if path else reason
