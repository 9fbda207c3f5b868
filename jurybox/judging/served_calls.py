"""Calling a scoring endpoint, and wording its scores as a judge's reply."""

import json
from typing import Any

import aiohttp
from yarl import URL

from jurybox.judging.exchange import Failure, Reply, Request
from jurybox.judging.faults import read_error
from jurybox.spec import Provider

_TIE_SHARE = 1e-6  # Of the range.


class _Failed(Exception):
    pass


class ServedCalls:
    def __init__(self, provider: Provider, key: str | None) -> None:
        self._base = URL(str(provider.api_base).rstrip("/").removesuffix("/score").removesuffix("/v1"))
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            headers={"Authorization": f"Bearer {key}"},
            timeout=aiohttp.ClientTimeout(provider.timeout_s),
        )
        self._ranges: dict[str, list[float]] = {}

    async def ask(self, request: Request) -> Reply | Failure:
        wanted = json.loads(request.system)
        try:
            scores = [
                own
                for body in json.loads(request.user)
                for own in (await self._call("v1/score", body))["scores"]
            ]
            self._ranges = self._ranges or (await self._call("healthz"))["ranges"]
        except _Failed as failed:
            return failed.args[0]
        except (aiohttp.ClientError, TimeoutError, LookupError) as error:
            return Failure("passing", f"no scores ({type(error).__name__}: {error})")
        for name, span in wanted.items():
            if self._ranges.get(name) != span:
                return Failure("fatal", f"it scores {name!r} in {self._ranges.get(name)}, not in {span}")
        lines = [_verdict([own[name] for own in scores], high - low) for name, (low, high) in wanted.items()]
        return Reply("\n".join(lines), "stop", cost_usd=0)

    async def close(self) -> None:
        await self._session.close()

    async def _call(self, route: str, body: object = None) -> Any:
        async with self._session.request(
            "POST" if body else "GET", self._base / route, json=body
        ) as response:
            if response.ok:
                return await response.json()
            text = await response.text()
        failure = read_error(response.status, text, response.headers)
        raise _Failed(Failure("fatal", text) if '"criteria: ' in text else failure)


def _verdict(scores: list[float], width: float) -> str:
    if len(scores) == 1:
        return f"{scores[0]:.6f}"
    return (
        "tie" if abs(scores[0] - scores[1]) <= _TIE_SHARE * width else "A" if scores[0] > scores[1] else "B"
    )
