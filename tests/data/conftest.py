import json

import numpy as np
import pytest
from PIL import Image

from gbray.data.dataset import DataError
from gbray.data.loading import load_dataset
from gbray.data.source import Source


class Folder:
    """A data set that a test writes file by file. Its pictures are 80 wide and 64 high, and no two are alike."""

    shape = (64, 80)

    def __init__(self, path):
        self.path, self._random = path, np.random.default_rng(0)

    def put(self, name, content, **options):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(file, **options)
        elif isinstance(content, bytes):
            file.write_bytes(content)
        else:
            file.write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    def noise(self):
        return self._random.integers(0, 256, self.shape, np.uint8)

    def images(self, *names):
        for name in names:
            self.put(name, self.noise())

    def mask(self, box, value=255):
        x0, y0, x1, y1 = box
        mask = np.zeros(self.shape, np.uint8)
        mask[y0:y1, x0:x1] = value
        return mask

    def load(self, name="", **options):
        return load_dataset(Source(path=str(self.path / name), **{"patient": "none"} | options))

    def samples(self, name="", **options):
        return {sample.name: sample for sample in self.load(name, **options).samples}

    def errors(self, name="", **options):
        with pytest.raises(DataError) as caught:
            self.load(name, **options)
        return caught.value.problems

    def warnings(self, name="", **options):
        return [remark for remark in self.load(name, **options).remarks if remark.severity == "warning"]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
