"""Small samples of each format."""

import json

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write(tmp_path):
    """Write text, bytes, JSON or (by default) a small picture under the test's folder."""

    def write(name, content=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.fromarray(np.zeros((8, 8), np.uint8)).save(path)
        else:
            data = json.dumps(content) if isinstance(content, dict | list) else content
            path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    return write


@pytest.fixture
def coco():
    return {
        "images": [{"id": 7, "file_name": "a.png"}, {"id": 9, "file_name": "b.png"}],
        "annotations": [
            {"id": 1, "image_id": 9, "category_id": 3, "keypoints": [1, 2, 2, 3, 4, 1, 0, 0, 0]},
            {"id": 2, "image_id": 9, "category_id": 3, "keypoints": [5, 6, 2, 7, 8, 2, 9, 1, 2]},
            {"id": 3, "image_id": 7, "category_id": 3, "iscrowd": 1, "bbox": [1, 2, 3, 4]},
        ],
        "categories": [
            {
                "id": 3,
                "name": "mouse",
                "keypoints": ["nose", "neck", "tail"],
                "skeleton": [[1, 2], [2, 3], [3, 1]],
            }
        ],
    }


@pytest.fixture
def plain_table():
    return (
        "image,nose_x,nose_y,tail_x,tail_y\n"
        "labeled-data/v/a.png,1.5,2,21.521,1234.25\n"
        "labeled-data/v/b.png,5,6.125,,\n"
        "labeled-data/v/c.png,,,,\n"
    )


@pytest.fixture
def stacked_table(plain_table):
    header = "scorer,me,me,me,me\nbodyparts,nose,nose,tail,tail\ncoords,x,y,x,y\n"
    return header + plain_table.partition("\n")[2]


@pytest.fixture
def stickmen():
    """Torso, upper arms, forearms and head; some run backwards."""
    return "63\n51 121 51 51\n21 81 31 51\n71 51 81 81\n23 83 41 101\n91 61 81 81\n51 41 51 11\n"
