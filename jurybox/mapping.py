"""How the library hands out work: a `map(function, parts)` that gives results in order."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

Map = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
