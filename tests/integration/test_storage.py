"""Run folders on a disk and on a loopback S3 server."""

import json
import os
import signal
from functools import partial

import pyarrow.parquet as pq
import pytest

from jurybox import InputError, locks
from jurybox.folder import open_folder
from jurybox.judging import segments
from jurybox.judging.exchange import Reply
from jurybox.judging.ledger import LedgerWriter, read_ledger
from jurybox.storage import Place
from tests.integration.commands import wait_until
from tests.provider import planted
from tests.studies import api_judges, fill_study, write_study


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    return f"{request.getfixturevalue('bucket') if request.param == 's3' else tmp_path}/out"


def table(address):
    place = Place.of(address)
    return pq.read_table(place.path, filesystem=place.files).to_pylist()


def test_a_second_run_is_kept_out(out, monkeypatch):
    monkeypatch.setattr(locks, "_RENEW_SECONDS", 0.2)
    with (
        open_folder(Place.of(out)),
        pytest.raises(InputError, match="Another run"),
        open_folder(Place.of(out)),
    ):
        pass
    with open_folder(Place.of(out)) as folder:
        folder.write_text("a", "b")
    assert Place.of(f"{out}/a").open().read() == b"b"


def test_a_killed_runs_lease_runs_out(bucket, monkeypatch):
    monkeypatch.setattr(locks, "_RENEW_SECONDS", 0.2)
    monkeypatch.setattr(locks, "STALE_SECONDS", 0.5)
    (killed := Place.of(f"{bucket}/.locks/killed")).write(b".")
    with open_folder(Place.of(bucket)):
        assert not killed.exists()


def test_writers_side_by_side_lose_nothing(out, monkeypatch):
    monkeypatch.setattr(segments, "_OBJECT_BYTES", 1000)
    with open_folder(Place.of(out)) as folder:
        writers, seen = [LedgerWriter(folder.place) for _ in "12"], []
        for number in range(40):
            writers[number % 2].put(bytes([number]) * 16, 0, "j", Reply(f"é\n{number}", "stop", cost_usd=1))
            if number % 3 == 0 or number > 37:
                writers[number % 2].segments.sync()
        assert (
            read_ledger(folder.place, lambda replies: seen.extend(replies["text"].to_pylist())).spent_usd
            == 40
        )
    assert sorted(seen) == sorted(f"é\n{number}" for number in range(40))


def test_commands_read_and_write_object_storage(tmp_path, bucket, provider, command):
    spec = api_judges(provider.url, "one", "two") | {"cases": "cases.csv", "vote": {"opponents": 2}}
    write_study(tmp_path, {}, cases=[("id", "text"), *((n, f"quality {n}") for n in range(4))])
    path = fill_study(tmp_path, spec)
    assert f"{bucket}/run/index.html" in command("run", path, "--out", f"{bucket}/run")
    assert command("run", path, "--out", f"{bucket}/run").count("up to date") == 3
    command("fill", path, "--out", f"{bucket}/run/fill")
    assert len(provider.seen) == 12 + 8
    assert [row["score"] for row in table(f"{bucket}/run/fill/scores.parquet")] == [0, 10, 1, 11, 2, 12] * 2
    command("scale", f"{bucket}/run/vote", "--out", tmp_path / "scale")
    assert json.loads((tmp_path / "scale" / "summary.json").read_text())["votes"] == 8
    assert "does not exist" in command("medoids", f"{bucket}/nothing.csv", "--out", tmp_path, status=2)


def test_bad_addresses(bucket, tmp_path, command):
    path = fill_study(tmp_path, api_judges("http://127.0.0.1:1", "one"))
    assert "Cannot write" in command("fill", path, "--out", f"{bucket}-absent/x", status=2)
    for address in ("s3://id:hush@bucket/x", "s3://id:hush/more@bucket/x", "gs://bucket"):
        assert "hush" not in command("fill", path, "--out", address, status=2)
    path = fill_study(tmp_path, api_judges("http://me:hush@127.0.0.1:1", "one"))
    assert "hush" not in command("fill", path, "--out", tmp_path, status=2)
    path = fill_study(tmp_path, api_judges("http://127.0.0.1:PORT/v1", "one"))
    assert "port" in command("fill", path, "--out", tmp_path, status=2)


def test_a_run_whose_lease_was_taken_is_interrupted(bucket, monkeypatch, request):
    request.addfinalizer(partial(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM)))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # As the command line does.
    monkeypatch.setattr(locks, "_RENEW_SECONDS", 0.5)
    with pytest.raises(KeyboardInterrupt), open_folder(Place.of(bucket)):
        Place.of(f"{bucket}/.locks").delete()
        wait_until(lambda: False, 10)


def test_an_interrupt_during_a_stages_last_calls_ends_the_run(tmp_path, provider, command):
    spec = api_judges(provider.url, "one") | {"cases": "cases.csv", "vote": {}}
    write_study(tmp_path, {}, cases=[("id", "text"), *((n, f"quality {n}") for n in range(4))])
    provider.respond = lambda body: os.kill(os.getpid(), signal.SIGINT) or planted(body)
    provider.seconds = 0.1
    command("run", fill_study(tmp_path, spec, 1, 1), "--out", tmp_path, status=3)
    assert len(provider.seen) == 1
