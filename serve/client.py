"""Prints a model's prediction and explanation for an image, and writes the overlay to overlay.png.

Usage: [GBRAY_URL=...] [GBRAY_API_KEY=...] python serve/client.py MODEL IMAGE [MASK]
"""

import base64
import json
import os
import sys
from pathlib import Path
from urllib.parse import quote

import requests
from urllib3.util import Retry

model, *paths = sys.argv[1:]
url = f"{os.environ.get('GBRAY_URL', 'http://127.0.0.1:8000')}/v1/models/{quote(model)}/explain"
files = {field: Path(path).read_bytes() for field, path in zip(("image", "mask"), paths, strict=False)}

session = requests.Session()
session.headers["Authorization"] = f"Bearer {os.environ.get('GBRAY_API_KEY', '')}".strip()
# A full queue answers 503 with Retry-After, which this waits for.
retry = Retry(5, status_forcelist=[503], allowed_methods=["POST"], raise_on_status=False)
session.mount(url, requests.adapters.HTTPAdapter(max_retries=retry))

response = session.post(url, files=files, data={"method": "hybrid"}, timeout=120)
if not response.ok:
    sys.exit(f"{response.status_code}: {response.text}")
answer = response.json()
Path("overlay.png").write_bytes(base64.b64decode(answer.pop("overlay")))
print(json.dumps(answer, indent=1))
