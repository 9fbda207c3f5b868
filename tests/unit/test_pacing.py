"""The quota and retries, on a simulated clock."""

import asyncio
import selectors
from itertools import pairwise

import pytest

from jurybox.judging.exchange import Failure, Reply, Request
from jurybox.judging.pacing import SENDS, Paced
from jurybox.judging.quota import Quota
from jurybox.spec import Provider


class SkippingLoop(asyncio.SelectorEventLoop):
    """Jumps to the next timer where it would wait."""

    def __init__(self):
        self.now = 1000.0
        selector = selectors.DefaultSelector()
        selector.select = self._skip
        super().__init__(selector)

    def _skip(self, seconds):
        self.now += seconds + 1e-9
        return []

    def time(self):
        return self.now


def send_times(limits, calls, respond=lambda count: Reply("1", "stop", 10, 10), seconds=0.5, close_at=None):
    times = []

    async def run():
        loop, quota = asyncio.get_running_loop(), Quota(Provider(**limits))

        async def send(_):
            times.append(loop.time() - 1000)
            count = len(times)
            await asyncio.sleep(seconds)
            return respond(count)

        if close_at:
            loop.call_later(close_at, lambda: loop.create_task(quota.close()))
        senders = [Paced(send, quota.reserve, quota.settle) for _ in range(2)]
        return await asyncio.gather(
            *(senders[n % 2].ask(Request(f"j{n % 2}", "", "", 84)) for n in range(calls))
        )

    with asyncio.Runner(loop_factory=SkippingLoop) as runner:
        return times, runner.run(run())


def test_judges_share_one_evenly_paced_limit():
    times, _ = send_times({"rpm": 600}, 100)
    assert [b - a for a, b in pairwise(times)] == pytest.approx([0.1] * 99, abs=0.011)
    assert times[-1] == pytest.approx(9.9, abs=0.02)


def test_tokens_are_reserved_and_then_settled_on_real_use():
    # Each call reserves 100 tokens, which is a second's worth, and uses 20.
    assert send_times({"tpm": 6000}, 10, seconds=60)[0][-1] == pytest.approx(9, abs=0.02)
    assert send_times({"tpm": 6000}, 10, seconds=0.01)[0][-1] == pytest.approx(1.8, abs=0.05)


def test_concurrency_is_capped():
    assert send_times({"concurrency": 2}, 6)[0] == pytest.approx([0, 0, 0.5, 0.5, 1, 1], abs=0.01)


def test_retry_after_holds_every_judge():
    def respond(count):
        return Failure("passing", retry_after=30) if count == 1 else Reply("1", "stop")

    times, results = send_times({"rpm": 60}, 2, respond)
    assert times == pytest.approx([0, 30.5, 31.5], abs=0.02)
    assert [result.text for result in results] == ["1", "1"]


@pytest.mark.parametrize(
    ("kind", "sends"), [("passing", SENDS), ("rejected", 1), ("too_long", 1), ("fatal", 1)]
)
def test_only_passing_failures_are_retried(kind, sends):
    times, results = send_times({}, 1, lambda _: Failure(kind))
    assert (len(times), results[0].kind) == (sends, kind)


def test_closing_releases_waiting_calls_unsent():
    times, results = send_times({"rpm": 1, "concurrency": 2}, 5, close_at=0.1)
    assert len(times) == 1
    assert [result.kind for result in results[1:]] == ["not_sent"] * 4


def test_closing_frees_calls_whose_seats_were_lost():
    async def run():
        quota = Quota(Provider(concurrency=1))
        await quota.reserve(1)
        waiting = asyncio.gather(quota.reserve(1), quota.reserve(1))
        await asyncio.sleep(0)
        await quota.close()
        return await asyncio.wait_for(waiting, 5)

    assert asyncio.run(run()) == [False, False]
