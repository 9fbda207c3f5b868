"""A real Ray cluster of processes on this machine."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FAKE_HEAD_NODE_TYPE

from cluster.private import PRIVATE_ENVIRONMENT, private_home
from tests.integration.commands import BIN, ROOT, free_port, http, named_children, started, wait_until

_FAKE_CLUSTER = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}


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

    def workers(self):
        """The raylets of the nodes that the autoscaler has added."""
        return [own for own in named_children(self.head, "raylet") if own.ppid() != self.head.pid]

    @contextmanager
    def worker_node(self):
        before = self.nodes_added()
        with started(sys.executable, "-m", "tests.integration.worker_node", **self.variables) as node:
            wait_until(lambda: self.nodes_added() > before, 60)
            yield node


@contextmanager
def start_cluster(node_types=None, **more):
    """With `node_types`, the head has no cores, and Ray's autoscaler adds fake nodes of those kinds."""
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
        ports.append("--num-cpus=0" if node_types else "--num-cpus=2")
        if node_types:
            Path(scratch, "nodes.yaml").write_text(yaml.safe_dump(_autoscaling(node_types, port)))
            ports.append(f"--autoscaling-config={scratch}/nodes.yaml")
            variables |= _FAKE_CLUSTER
        head_only = dict.fromkeys(
            ["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], FAKE_HEAD_NODE_ID
        )
        with started(
            BIN / "ray",
            "start",
            "--head",
            "--block",
            *ports,
            quiet=True,
            **variables | (head_only if node_types else {}),
        ) as head:
            url = f"http://127.0.0.1:{dashboard}"
            cluster = Cluster(head, url, Path(scratch), variables | {"RAY_ADDRESS": f"127.0.0.1:{port}"})
            wait_until(cluster.nodes_added)
            yield cluster


def judges_actors(node):
    return named_children(node, "ray::_Judges")


def _autoscaling(node_types, port):
    provider = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
    head = {FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0}}
    empty = ["initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"]
    return {
        "cluster_name": "fake",
        "max_workers": 4,
        "idle_timeout_minutes": 0.1,
        "provider": {
            "type": "external",
            "module": provider,
            "gcs_address": f"127.0.0.1:{port}",
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "available_node_types": head | {name: {"node_config": {}, **own} for name, own in node_types.items()},
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{name}_commands": [] for name in empty},
    }
