"""Calls paid twice after kill -9, with 32 allowed in flight."""

import logging
import os
import tempfile
from pathlib import Path

from moto.server import ThreadedMotoServer
from pyarrow.fs import S3FileSystem

from benchmarks.judges.watching import SECONDS_A_CALL, study
from tests.integration.commands import kill_family, started, wait_until
from tests.integration.nodes import judges_actors, start_cluster
from tests.provider import Provider


def measure(victim: str, calls: int, out: str = "", **limits: float) -> None:
    with (
        Provider(SECONDS_A_CALL) as provider,
        tempfile.TemporaryDirectory() as folder,
        start_cluster() as cluster,
        cluster.worker_node() as node,
    ):
        command = study(Path(folder), provider, calls, actors=2, **limits)
        command[-1] = out or folder
        with started(*command, quiet=True, **cluster.variables) as job:
            wait_until(lambda: len(provider.times) >= calls // 2)
            actor = judges_actors(node)[0]
            {"driver": job.kill, "actor": actor.kill, "node": lambda: kill_family(node)}[victim]()
            status = job.wait()
        if victim == "driver":
            with started(*command, quiet=True, **cluster.variables) as job:
                status = job.wait()
    assert status == 0
    pace = f"{limits['rpm']} rpm" if limits else "no limit"
    print(
        f"{victim}, {pace}, {'S3' if out else 'disk'}: {len(provider.times) - calls} paid twice", flush=True
    )


if __name__ == "__main__":
    logging.getLogger("werkzeug").disabled = True
    (s3 := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    endpoint = f"http://127.0.0.1:{s3.get_host_and_port()[1]}"
    os.environ.update(
        AWS_ENDPOINT_URL=endpoint,
        AWS_ACCESS_KEY_ID="x",
        AWS_SECRET_ACCESS_KEY="x",
        AWS_EC2_METADATA_DISABLED="true",
    )
    S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True).create_dir(
        "runs"
    )
    for victim in ("driver", "actor", "node"):
        measure(victim, 400, rpm=3000)
        measure(victim, 2000)
    measure("driver", 400, "s3://runs/paced", rpm=3000)
    s3.stop()
