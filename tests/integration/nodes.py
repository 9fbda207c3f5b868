"""A real Ray cluster of processes on this machine."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cluster.private import PRIVATE_ENVIRONMENT, private_home
from tests.integration.commands import BIN, ROOT, free_port, http, named_children, started, wait_until


class Cluster(NamedTuple):
    head: subprocess.Popen
    url: str
    scratch: Path
    variables: dict  # With these, a command joins it.

    def jobs(self, command, *arguments):
        done = subprocess.run(
            [BIN / "ray", "job", command, "--address", self.url, *arguments],
            cwd=ROOT,
            env=os.environ | self.variables | {"RAY_ADDRESS": self.url},
            capture_output=True,
            text=True,
            timeout=400,
        )
        return done.returncode, done.stdout + done.stderr

    def nodes_added(self):
        status, reply = http(
            f"{self.url}/api/v0/nodes", Authorization=f"Bearer {self.variables['RAY_AUTH_TOKEN']}"
        )
        return reply["data"]["result"]["total"] if status == 200 else 0

    @contextmanager
    def worker_node(self):
        before = self.nodes_added()
        with started(sys.executable, "-m", "tests.integration.worker_node", **self.variables) as node:
            wait_until(lambda: self.nodes_added() > before, 60)
            yield node


@contextmanager
def start_cluster(**more):
    with tempfile.TemporaryDirectory(prefix="head-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        variables = PRIVATE_ENVIRONMENT | private_home(Path(scratch)) | more
        variables |= {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        }
        port, dashboard = free_port(), free_port()
        ports = [f"--port={port}", f"--dashboard-port={dashboard}", f"--ray-client-server-port={free_port()}"]
        ports += [
            f"--dashboard-agent-listen-port={free_port()}",
            "--min-worker-port=0",
            "--max-worker-port=0",
        ]
        with started(
            BIN / "ray", "start", "--head", "--block", "--num-cpus=2", *ports, quiet=True, **variables
        ) as head:
            url = f"http://127.0.0.1:{dashboard}"
            cluster = Cluster(head, url, Path(scratch), variables | {"RAY_ADDRESS": f"127.0.0.1:{port}"})
            wait_until(cluster.nodes_added)
            yield cluster


def judges_actors(node):
    return named_children(node, "ray::_Judges")
