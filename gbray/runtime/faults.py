"""Why an attempt at a stage failed, which decides what happens next."""

from dataclasses import dataclass
from traceback import format_exception
from typing import Literal

from gbray.core.errors import DamagedStageError, SetupError, is_full

Blame = Literal["trial", "node", "setup", "parent"]
"""Only a trial's own faults use up its attempts. A fault of the setup stops the study, as any trial would meet it."""


@dataclass(frozen=True)
class Failure:
    cause: str
    traceback: str = ""
    blame: Blame = "trial"

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        traceback = "".join(format_exception(error))
        if isinstance(error, OSError) and is_full(error):
            error = SetupError.of(error)
        if isinstance(error, SetupError | DamagedStageError):
            return cls(str(error), traceback, "setup" if isinstance(error, SetupError) else "parent")
        if isinstance(error, MemoryError) or "out of memory" in str(error) or "allocate memory" in str(error):
            return cls("it ran out of memory; try a smaller batch_size or image_size", traceback)
        return cls(f"{type(error).__name__}: {error}", traceback)


LOST_WORKER = Failure("the worker died, perhaps for lack of memory; try a smaller batch_size or image_size")
LOST_NODE = Failure("a node was lost; the stage goes on from its last checkpoint", blame="node")
UNSEEN_RESULT = Failure("A stage's result is not in the study's storage, which all nodes must share.", blame="setup")
