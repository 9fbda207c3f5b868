"""One call to any of a provider's judges. Retries and limits are written once, above this."""

import gc
from collections.abc import Mapping

from jurybox.judging.direct import DirectCalls
from jurybox.judging.exchange import Failure, Reply, Request
from jurybox.judging.keys import Key
from jurybox.judging.translated import TranslatedCalls
from jurybox.judging.wire import Wire
from jurybox.spec import Judge, Provider


class ApiJudges:
    def __init__(self, provider: Provider, judges: Mapping[str, Judge]) -> None:
        self._key = Key(provider)
        wires = {name: Wire(name, judge, provider) for name, judge in judges.items()}
        self._asks = dict.fromkeys(wires, TranslatedCalls(provider, self._key.value, wires).ask)
        plain = {name: wire for name, wire in wires.items() if wire.route == "openai" and wire.is_chat}
        self._direct = DirectCalls(provider, self._key.value, plain) if plain else None
        if self._direct:
            self._asks |= dict.fromkeys(plain, self._direct.ask)
        gc.freeze()  # A full collection over litellm's objects would stall the pacing.

    async def ask(self, request: Request) -> Reply | Failure:
        return self._key.hidden_in(await self._asks[request.judge](request))

    async def close(self) -> None:
        if self._direct:
            await self._direct.close()
