"""What a model has learned from, so that no test set holds it."""

import hmac
from collections.abc import Sequence

import numpy as np

from gbray.core.options import Options
from gbray.data.audit.copies import fingerprints, is_known
from gbray.data.dataset import Sample
from gbray.data.tables import folded


class Seen(Options):
    """Who a model learned from, without saying who they are."""

    salt: str
    patients: tuple[str, ...] = ()
    fingerprints: tuple[str, ...] = ()
    bags: tuple[str, ...] = ()
    """Hashes of a table's bags, which have no picture."""

    def including(self, samples: Sequence[Sample]) -> "Seen":
        patients = {*self.patients, *(self._hash(folded(sample.patient)) for sample in samples)}
        pictures = {*self.fingerprints, *(row.tobytes().hex() for row in fingerprints(samples))}
        bags = {*self.bags, *(self._hash(sample.digest) for sample in samples if sample.thumbnail is None)}
        known = {"patients": patients, "fingerprints": pictures, "bags": bags}
        return Seen(salt=self.salt, **{name: tuple(sorted(values)) for name, values in known.items()})

    def among(self, samples: Sequence[Sample]) -> set[int]:
        return self.patients_among(samples) | self.pictures_among(samples)

    def patients_among(self, samples: Sequence[Sample]) -> set[int]:
        patients = set(self.patients)
        return {index for index, sample in enumerate(samples) if self._hash(folded(sample.patient)) in patients}

    def pictures_among(self, samples: Sequence[Sample]) -> set[int]:
        """Near, mirrored and turned copies too."""
        if bags := set(self.bags):
            return {index for index, sample in enumerate(samples) if self._hash(sample.digest) in bags}
        known = np.array([list(bytes.fromhex(row)) for row in self.fingerprints], np.uint8)
        return {index for index, sample in enumerate(samples) if len(known) and is_known(sample, known)}

    def _hash(self, text: str) -> str:
        return hmac.digest(self.salt.encode(), text.encode(errors="replace"), "sha256")[:12].hex()
