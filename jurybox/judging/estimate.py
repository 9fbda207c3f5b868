"""What a docket would take, without sending anything."""

from typing import NamedTuple

from jurybox.judging.collecting import Docket
from jurybox.judging.ledger import Ledger, request_key
from jurybox.spec import Price, Spec


class Estimate(NamedTuple):
    calls: int  # First tries that the ledger does not hold.
    input_tokens: int
    most_output_tokens: int

    def describe(self, price: Price | None, rpm: float | None) -> str:
        parts = [f"{self.calls:,} calls", f"about {self.input_tokens:,} input tokens"]
        if price:
            least, most = price.of(self.input_tokens, self.calls), price.of(*self[1:])
            parts.append(f"${least:,.2f} for bare verdicts, ${most:,.2f} at the token cap, before retries")
        else:
            parts.append("price unknown")
        if rpm:
            parts.append(f"at least {self.calls / rpm:,.1f} minutes")
        return ", ".join(parts)


def estimate(spec: Spec, ledger: Ledger, docket: Docket, judge: str) -> Estimate:
    seen = set()
    input_tokens = output_tokens = 0
    for row in range(docket.size):
        request = docket.call(judge, row).request
        key = request_key(spec, request, 0)
        if key not in seen and not ledger.get(key):
            seen.add(key)
            input_tokens += request.likely_input_tokens()
            output_tokens += request.max_tokens
    return Estimate(len(seen), input_tokens, output_tokens)
