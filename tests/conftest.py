import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets. Tests that ask for it skip where there is none."""
    if not os.environ.get("PARTSMODEL_DATA"):
        pytest.skip("PARTSMODEL_DATA is not set")
    return Path(os.environ["PARTSMODEL_DATA"])
