import numpy as np
import pytest


@pytest.fixture(scope="session")
def textures():
    """Noisy stripes in three directions: (images, labels) to train on, and to test on."""
    random = np.random.default_rng(0)

    def draw(angle):
        y, x = np.mgrid[: random.integers(40, 50), : random.integers(40, 50)]
        wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) * random.uniform(0.5, 0.8))
        return (128 + 70 * wave + random.normal(0, 10, x.shape)).clip(0, 255).astype(np.uint8)

    angles = {"across": np.pi / 2, "slanted": np.pi / 4, "upright": 0}
    names = [np.repeat(list(angles), count) for count in (6, 3)]
    return [([draw(angles[name]) for name in labels], labels) for labels in names]
