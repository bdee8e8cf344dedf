"""Which images are most worth annotating next."""

import numpy as np

# A sure answer can be wrong too, so variety still orders the images that the model has no doubt about.
_LEAST_WORTH = 0.05
_MOST_PICKED = 2000


def priorities(uncertainties: np.ndarray, appearances: np.ndarray) -> np.ndarray:
    """Each image's rank, from 1. `uncertainties` is (n,) and `appearances` is (n, values).

    Each turn picks the image with the greatest product of its uncertainty and its distance to the nearest earlier
    pick. So a near copy of a pick comes late. After `_MOST_PICKED` turns, the rest are ranked by that product at once.
    """
    points = (appearances - appearances.mean(0)) / appearances.std(0).clip(1e-6)
    worth = uncertainties + _LEAST_WORTH
    # Beyond the usual distance between two images, being stranger adds nothing, or junk would lead the list.
    distances = np.full(len(points), np.sqrt(2 * points.shape[1]))
    is_left, picked = np.ones(len(points), bool), []
    for _ in range(min(len(points), _MOST_PICKED)):
        best = int(np.argmax(np.where(is_left, worth * distances, -1)))
        picked.append(best)
        is_left[best] = False
        distances = np.minimum(distances, np.linalg.norm(points - points[best], axis=1))
    rest = np.flatnonzero(is_left)
    order = [*picked, *rest[np.argsort(-(worth * distances)[rest], kind="stable")]]
    return np.argsort(order) + 1
