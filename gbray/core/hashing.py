"""Content hashes, from which stages, studies and data sets take their identity."""

import hashlib
import json


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def hash_values(*values: object) -> str:
    """A hash of JSON values that does not depend on the order of mappings' keys."""
    return hash_bytes(json.dumps(values, sort_keys=True).encode())
