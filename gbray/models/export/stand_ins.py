"""What takes pydantic's place in an export, whose values gbray has validated already."""

from typing import Any


class Options:
    def __init__(self, **values: Any) -> None:
        vars(self).update(values)


def Field(default: Any = None, **limits: Any) -> Any:
    return default
