import os
from pathlib import Path

import pytest
from hypothesis import settings

from cluster.private import PRIVATE_ENVIRONMENT

os.environ.update(PRIVATE_ENVIRONMENT, AWS_EC2_METADATA_DISABLED="true", HF_HUB_DISABLE_UPDATE_CHECK="1")
os.environ.pop("RAY_ADDRESS", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("JURYBOX_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not at {folder}; set JURYBOX_DATA")
    return folder


@pytest.fixture(scope="session")
def tiny_llama(tmp_path_factory):
    from tests.tiny_models import save_tiny

    return save_tiny("llama", tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def tiny_qwen(tmp_path_factory):
    from tests.tiny_models import save_tiny

    return save_tiny("qwen3_5_text", tmp_path_factory.mktemp("qwen"))


@pytest.fixture
def provider():
    from tests.provider import Provider

    with Provider() as server:
        yield server
