"""Scoring parts on a pool of actors that Ray Data grows with the work."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import ray
import ray.data

from jurybox.engine.bulk import PartScorer, Scored
from jurybox.errors import InputError

_MOST_BLOCKS = 10_000
_RESULTS = pa.schema(
    {
        "keys": pa.list_(pa.int64()),
        "scores": pa.list_(pa.float64()),
        "shortened": pa.list_(pa.bool_()),
        "error": pa.string(),
    }
)


class _Scoring:
    def __init__(self, shared: list[Any]) -> None:
        self._scorer, self._keys, self._ends = ray.get(shared)

    def __call__(self, batch: dict[str, np.ndarray]) -> pa.Table:
        (part,) = batch["item"]
        try:
            scored = self._scorer(self._keys[self._ends[part] : self._ends[part + 1]])
        except InputError as error:  # Ray Data would print it as a crash.
            return pa.Table.from_pylist([{"error": str(error)}], _RESULTS)
        return pa.Table.from_pylist([scored._asdict()], _RESULTS)


def score_on_ray(
    scorer: PartScorer, parts: Sequence[np.ndarray], device: dict[str, float], most_actors: int
) -> Iterator[Scored]:
    """In the order in which they finish. A lost actor's parts are scored again."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ends = np.cumsum([0, *map(len, parts)])
    shared = [ray.put(own) for own in (scorer, np.concatenate(parts), ends)]
    numbers = ray.data.from_items(list(range(len(parts))), override_num_blocks=min(len(parts), _MOST_BLOCKS))
    results = numbers.map_batches(
        _Scoring,
        fn_constructor_args=[shared],
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(most_actors, len(parts))),
        **device,
    )
    for block in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for row in block.to_pylist():
            if row["error"]:
                raise InputError(row["error"])
            yield Scored(*(np.array(row[name]) for name in Scored._fields))
