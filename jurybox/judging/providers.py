"""One call to any of a provider's judges. Retries and limits are written once, above this."""

import gc
from collections.abc import Mapping

from jurybox.judging.direct import DirectCalls
from jurybox.judging.exchange import Failure, Reply, Request
from jurybox.judging.keys import Key
from jurybox.judging.served_calls import ServedCalls
from jurybox.judging.translated import TranslatedCalls
from jurybox.judging.wire import Wire
from jurybox.spec import Judge, Provider


class ApiJudges:
    def __init__(self, provider: Provider, judges: Mapping[str, Judge]) -> None:
        self._key = Key(provider)
        wires = {name: Wire(name, judge, provider) for name, judge in judges.items() if not judge.is_served}
        self._asks = dict.fromkeys(wires, TranslatedCalls(provider, self._key.value, wires).ask)
        plain = {name: wire for name, wire in wires.items() if wire.route == "openai" and wire.is_chat}
        self._sessions: list[DirectCalls | ServedCalls] = []
        if plain:
            self._sessions.append(DirectCalls(provider, self._key.value, plain))
            self._asks |= dict.fromkeys(plain, self._sessions[-1].ask)
        if served := judges.keys() - wires.keys():
            self._sessions.append(ServedCalls(provider, self._key.value))
            self._asks |= dict.fromkeys(served, self._sessions[-1].ask)
        gc.freeze()  # A full collection over litellm's objects would stall the pacing.

    async def ask(self, request: Request) -> Reply | Failure:
        return self._key.hidden_in(await self._asks[request.judge](request))

    async def close(self) -> None:
        for session in self._sessions:
            await session.close()
