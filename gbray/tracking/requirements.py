"""The packages that a registered model needs in order to predict."""

from collections.abc import Iterator
from importlib.metadata import requires, version

from packaging.requirements import Requirement

_NOT_FOR_PREDICTING = {"ray", "onnx", "onnx-ir", "onnxruntime", "onnxscript"}


def pinned_requirements() -> list[str]:
    """gbray's own at their installed versions, with the packages that their extras stand for."""
    # Without the build's label, as in 2.9+cpu, which PyPI does not have.
    return [f"{name}=={version(name).partition('+')[0]}" for name in sorted(set(_needed("gbray")))]


def _needed(package: str, extra: str = "") -> Iterator[str]:
    """The package's requirements, or those that one of its extras adds."""
    for requirement in map(Requirement, requires(package) or ()):
        is_added = _applies(requirement, extra) and not (extra and _applies(requirement, ""))
        if is_added and requirement.name not in _NOT_FOR_PREDICTING:
            yield requirement.name
            for own_extra in requirement.extras:
                yield from _needed(requirement.name, own_extra)


def _applies(requirement: Requirement, extra: str) -> bool:
    return requirement.marker is None or requirement.marker.evaluate({"extra": extra})
