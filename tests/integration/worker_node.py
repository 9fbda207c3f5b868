"""A worker node on loopback. `ray start` would join only on the machine's routed address."""

import os
import signal

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    ports = dict.fromkeys(["min_worker_port", "max_worker_port", "dashboard_agent_listen_port"], 0)
    settings = RayParams(
        gcs_address=os.environ["RAY_ADDRESS"], node_ip_address="127.0.0.1", num_cpus=2, **ports
    )
    node = Node(settings, head=False)
    signal.pause()
