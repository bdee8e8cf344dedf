"""A training stage's line to whoever runs it. Importing this needs no torch."""


class PausedError(Exception):
    """Training has reached `Monitor.pause_after` and saved a checkpoint, from which it can go on exactly."""

    def __init__(self, curves: list[dict[str, float]]) -> None:
        self.curves = curves


class Monitor:
    """This one, for notebooks and tests, keeps nothing."""

    pause_after: int | None = None
    """The epoch that ends a rung."""
    deadline: float | None = None
    """Under a time limit, the time by which the stage and its test should be over."""
    images_to_predict = 0
    """After training and before the deadline."""
    is_hurried = False
    """Set by the loop once the deadline has changed its course."""

    def report(self, progress: float, figures: dict[str, float]) -> None:
        """Called after each epoch, with a progress of 0 to 1."""

    def step(self) -> None:
        """Called between short pieces of work, such as batches."""

    def wants_checkpoint(self) -> bool:
        return False

    def save_checkpoint(self, content: bytes, ends_rung: bool) -> None:
        """Keep `content` for the next rung, or for a later attempt at the same stage."""

    def load_checkpoint(self) -> bytes | None:
        return None
