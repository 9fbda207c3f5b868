import os
import secrets
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from pyarrow.fs import S3FileSystem

from cluster.private import PRIVATE_ENVIRONMENT
from tests.integration.commands import s3_variables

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


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The address of a new bucket on a loopback S3 server, which the environment points to."""
    for name, value in s3_variables(s3_server).items():
        monkeypatch.setenv(name, value)
    name = secrets.token_hex(6)
    S3FileSystem(endpoint_override=s3_server, region="us-east-1", allow_bucket_creation=True).create_dir(name)
    return f"s3://{name}"


@pytest.fixture
def command(capsys):
    """Runs jurybox in this process, for jobs too small to start Ray. Gives what it printed."""

    def run(*arguments, status=0):
        from jobs.cli import main

        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        ended = main(list(map(str, arguments)))
        for number, handler in handlers.items():
            signal.signal(number, handler)
        printed = "".join(capsys.readouterr())
        assert ended == status, printed
        return printed

    return run
