"""A segmenter's explanation: where it is unsure."""

import numpy as np

from gbray.explain import Explanation
from gbray.tasks.outputs import Masks

_FAINTEST = 0.1
_MEANING = (
    "The map is bright where the model is unsure whether a spot belongs to a region. "
    "A dark map does not show that the outline is right, as a model can be sure and wrong."
)


def explain_uncertainty(output: Masks, label: str | None) -> Explanation:
    """From 0 at a score of 0 or 1, to 1 at a score of 0.5. All images share that scale."""
    maps = output.values if label is None else output.values[[output.classes.names.index(label)]]
    doubt = (1 - np.abs(2 * maps - 1)).max(0)
    strength = np.where(doubt < _FAINTEST, 0, doubt)
    return Explanation(
        label or output.label, "uncertainty", [], None, strength, output.viewport.window, None, (_MEANING,)
    )
