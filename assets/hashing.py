import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    """A short hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]
