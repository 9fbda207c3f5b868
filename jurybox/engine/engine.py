"""One thread owns the device. It takes turns: a batch of known people's cases, a piece of a new person."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import cast

import torch

from jurybox.engine.lanes import Lane, load_lanes
from jurybox.engine.queries import Answer, Overloaded, Precision, Query, layouts_by_criterion
from jurybox.engine.scheduler import Batch, Job, Key, Scheduler
from jurybox.engine.tickets import Ticket
from jurybox.language.prefix import Prefix
from jurybox.people import Person
from jurybox.scorer.saved import SavedModel
from jurybox.study import Case

_TOKENS_A_STEP = {"cpu": 384, "cuda": 4096}  # Enough to keep the device busy, and soon over.
_CACHE_BYTES_ON_A_CPU = 2 << 30
_TOKENS_REMEMBERED = 20_000  # By the estimate of speed.


class Engine:
    def __init__(
        self,
        models: Sequence[SavedModel],
        *,
        cache_bytes: int | None = None,
        precision: Precision | None = None,
        compiled: bool = False,
    ) -> None:
        self.layouts = layouts_by_criterion([saved.layout for saved in models])
        self.lanes = load_lanes(models, precision, compiled)
        device = next(iter(self.lanes.values())).model.device
        if cache_bytes is None:
            cache_bytes = _CACHE_BYTES_ON_A_CPU if device.type == "cpu" else _spare_gpu_bytes(device) // 2
        self._scheduler, self._step_tokens = Scheduler(cache_bytes), _TOKENS_A_STEP[device.type]
        self._reading: tuple[Key, Prefix] | None = None
        self._tokens, self._seconds = 1.0, 0.0
        self._queues, self._tokenizers = threading.RLock(), threading.Lock()
        self._thread, self._is_running = ThreadPoolExecutor(1, "jurybox-engine"), False

    def submit(self, query: Query, most_wait: float = math.inf) -> Future[Answer]:
        """From any thread. Refused if the work before it would take over `most_wait` seconds."""
        criteria = query.checked(self.layouts)
        with self._tokenizers:
            ticket = Ticket(query, criteria, self.lanes)
        with self._queues:
            new = [job.key for job in ticket.jobs if job.key not in self._scheduler.cache]
            ticket.was_known = not new
            if most_wait < math.inf:
                of_known, of_new = self._scheduler.backlog()
                if (wait := (of_known + of_new * bool(new)) * self._seconds / self._tokens) > most_wait:
                    raise Overloaded(wait - most_wait)
            for job in ticket.jobs:
                self._scheduler.add(job)
            if not self._is_running:
                self._is_running = True
                self._thread.submit(self._run)
        ticket.future.add_done_callback(partial(self._forget, list(ticket.jobs)))
        return ticket.future

    def warm_up(self) -> None:
        for turn in range(2):
            self._tokens, self._seconds = 1.0, 0.0  # The first steps say nothing of its speed.
            self.submit(Query([Case("A case."), Case("And one more.")], Person({"turn": turn}))).result()

    def figures(self) -> dict[str, int]:
        with self._queues:
            cache = self._scheduler.cache
            return {"cached_people": len(cache), "cache_bytes": int(cache.currsize)}

    def _forget(self, jobs: list[Job], future: Future[Answer]) -> None:
        with self._queues:
            for job in jobs if future.cancelled() or future.exception() else ():
                self._scheduler.drop(job)
            jobs.clear()

    @torch.inference_mode()
    def _run(self) -> None:
        while True:
            with self._queues:
                # Python waits for this thread at exit.
                if not (self._scheduler and threading.main_thread().is_alive()):
                    self._is_running, self._reading = False, None
                    return
                batch = self._scheduler.next_batch(self._step_tokens)
                states = [job.state for job, _ in batch]
            if batch:
                self._step(partial(self._score, batch, states), [job for job, _ in batch])
            with self._queues:
                key = self._scheduler.next_person()
                waiting = self._scheduler.waiting_for(key) if key else []
            if key:
                self._step(partial(self._read, key), waiting)

    def _step(self, work: Callable[[], int], jobs: list[Job]) -> None:
        start = time.perf_counter()
        try:
            tokens = work()
        except Exception as error:  # Such as running out of memory: callers must not wait for ever.
            self._reading = None
            for job in jobs:
                job.ticket.fail(error)
            return
        kept = math.exp(-tokens / _TOKENS_REMEMBERED)
        with self._queues:
            self._tokens = kept * self._tokens + tokens
            self._seconds = kept * self._seconds + time.perf_counter() - start

    def _score(self, batch: Batch, states: list[Prefix]) -> int:
        lane = cast(Lane, batch[0][0].key.lane)
        chances = lane.chances([(state, cases) for state, (_, cases) in zip(states, batch, strict=True)])
        for job, cases in batch:
            own, chances = chances[: len(cases)], chances[len(cases) :]
            try:
                job.ticket.record(job, own)
            except FloatingPointError as error:
                job.ticket.fail(error)
        return sum(job.overhead + len(case) for job, cases in batch for case in cases)

    def _read(self, key: Key) -> int:
        before = self._reading[1] if self._reading and self._reading[0] == key else Prefix(key.tokens)
        after = cast(Lane, key.lane).read_on(before, self._step_tokens)
        self._reading = None if after.is_whole else (key, after)
        if after.is_whole:
            with self._queues:
                self._scheduler.person_read(key, after)
        return (after.read - before.read) * bool(after.layers)


def _spare_gpu_bytes(device: torch.device) -> int:
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)[0]
