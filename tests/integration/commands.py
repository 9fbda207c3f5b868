"""Running jurybox and servers as separate processes, and ending exactly those."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
JURYBOX = [sys.executable, "-m", "jobs"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def jurybox(*arguments, status=0, **variables):
    done = subprocess.run(
        [*JURYBOX, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@contextmanager
def started(*command, quiet=False, **variables):
    output = subprocess.DEVNULL if quiet else None
    with subprocess.Popen(
        list(map(str, command)),
        cwd=ROOT,
        env=os.environ | variables,
        start_new_session=True,
        stdout=output,
        stderr=output,
    ) as process:
        try:
            yield process
        finally:
            kill_family(process)


def kill_family(process):
    with suppress(psutil.NoSuchProcess):
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        for child in family:
            with suppress(psutil.NoSuchProcess):
                child.kill()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def http(url, body=None, **headers):
    """The status and JSON reply; status 0 while nothing listens."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with _DIRECT.open(
            urllib.request.Request(url, data, {"Content-Type": "application/json", **headers}), timeout=120
        ) as reply:
            return reply.status, json.load(reply)
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, None


def rows(path):
    return pq.read_table(path).to_pylist()


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def deserved(row):
    """The score planted in an answer of `fill_study`."""
    return 10 * int(row["answerer"][1:]) + int(row["question"][1:])


def named_children(process, title):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] if title in "".join(child.cmdline()[:1]) else []
    return found


def replicas_of(server):
    return named_children(server, ":SubJudge")


def survivors(family):
    return [own for own in psutil.wait_procs(family, 20)[1] if own.status() != psutil.STATUS_ZOMBIE]


def s3_variables(url):
    keys = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "test")
    return {"AWS_ENDPOINT_URL": url, "AWS_DEFAULT_REGION": "us-east-1", **keys}
