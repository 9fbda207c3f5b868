"""What goes to a judge and what comes back. Everything that calls a model is an `Ask`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Readout(NamedTuple):
    """How a local model's verdict is read from token probabilities, with nothing generated."""

    kind: Literal["score", "pair"]
    opening: str  # The reply's first words, after which the verdict's token is read.
    swapped: str = ""  # For a pair, the user turn with the sides exchanged.


@dataclass(frozen=True)
class Request:
    judge: str
    system: str
    user: str
    max_tokens: int
    readout: Readout | None = None

    def likely_input_tokens(self) -> int:
        return self.most_input_tokens() // 4

    def most_input_tokens(self) -> int:
        """No token is shorter than a byte; the rest allows for the chat format."""
        return len(self.system.encode()) + len(self.user.encode()) + 64


class Reply(NamedTuple):
    text: str | None
    finish_reason: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None  # None where the price is unknown, which is not a price of 0.


class Failure(NamedTuple):
    """No reply. It is never saved, so a later run asks again."""

    # passing: worth retrying. too_long, rejected: this call only. fatal: every call of this judge.
    kind: Literal["passing", "too_long", "rejected", "fatal", "not_sent"]
    cause: str = ""
    retry_after: float = 0


Ask = Callable[[Request], Awaitable[Reply | Failure]]
