import numpy as np

from gbray.data.audit import fingerprints
from gbray.data.audit.copies import copy_groups, tie_copies
from gbray.data.dataset import Sample


def near_copies(count):
    """Of each of two pictures, beside twenty strangers."""
    random, samples = np.random.default_rng(0), []
    for number, picture in enumerate(random.integers(30, 220, (22, 64, 64))):
        for copy in range(count if number < 2 else 1):
            name, noisy = f"{number}-{copy}", (picture + random.integers(-20, 20, picture.shape)).astype(np.uint8)
            samples.append(Sample(name, name, "a", name, b"", thumbnail=noisy, file=name))
    return samples


def test_hundreds_of_near_copies_form_one_group_without_comparing_every_pair(monkeypatch):
    compared, middles = [], fingerprints._middles
    monkeypatch.setattr(fingerprints, "_middles", lambda grains: compared.append(len(grains)) or middles(grains))
    samples = near_copies(600)
    groups = copy_groups(tie_copies(samples)[0])
    assert [set(group) for group in groups] == [{f"{number}-{copy}" for copy in range(600)} for number in (0, 1)]
    assert sum(compared) < 150 * len(samples)
