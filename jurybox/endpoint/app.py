"""The HTTP side: keys, limits, checks and metrics. Scoring happens behind it."""

import math
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

import prometheus_client as prometheus
import pydantic
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from jurybox.endpoint.bodies import MOST_BODY_BYTES, ScoreRequest
from jurybox.endpoint.openapi import DOCUMENT
from jurybox.engine.queries import Answer, Overloaded, Query
from jurybox.errors import InputError
from jurybox.people import Person
from jurybox.spec import explain

_LATENCIES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60)
_LONGEST_ERROR = 2000


class Replicas(Protocol):
    """Both raise TimeoutError if no replica is up."""

    async def score(self, query: Query) -> Answer: ...

    async def describe(self) -> dict[str, Any]: ...


class _Metrics:
    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        own: dict[str, Any] = {"namespace": "jurybox", "registry": self.registry}
        self.requests = prometheus.Counter("requests", "Requests to score.", ["status"], **own)
        self.seconds = prometheus.Histogram(
            "request_seconds", "Of answered requests.", buckets=_LATENCIES, **own
        )
        self.waiting = prometheus.Gauge("requests_in_flight", "Requests being scored.", **own)
        self.scores = prometheus.Counter("scores", "Scores given.", **own)
        self.shortened = prometheus.Counter("shortened_inputs", "Inputs that lost history.", **own)
        self.people = prometheus.Counter(
            "people", "Requests, by whether the person was held.", ["cache"], **own
        )

    def count(self, answer: Answer, seconds: float) -> None:
        self.seconds.observe(seconds)
        self.scores.inc(answer.scores.size)
        self.shortened.inc(int(answer.shortened.sum()))
        self.people.labels("hit" if answer.was_known else "miss").inc()


class _Routes:
    def __init__(self, replicas: Replicas, people: Mapping[str, Person], key: str | None) -> None:
        self._replicas, self._people, self._key, self._metrics = replicas, people, key, _Metrics()

    async def score(self, request: Request) -> Response:
        try:
            response = await self._score(request)
        except HTTPException as error:
            response = _refusal(error.status_code, error.detail, error.headers)
        except pydantic.ValidationError as error:
            response = _refusal(422, explain(error))
        except InputError as error:
            response = _refusal(422, str(error))
        except Overloaded as error:
            response = _refusal(
                429, "Too much work is waiting.", {"Retry-After": str(math.ceil(error.args[0]))}
            )
        except TimeoutError:
            response = _refusal(503, "No replica is up.", {"Retry-After": "10"})
        except Exception:
            self._metrics.requests.labels(500).inc()
            raise
        self._metrics.requests.labels(response.status_code).inc()
        return response

    async def health(self, request: Request) -> Response:
        """Open, for load balancers. Only the key's holders learn what is served."""
        try:
            description = await self._replicas.describe()
        except TimeoutError:
            return _refusal(503, "No replica is up.")
        return JSONResponse({"status": "ok", **(description if self._has_key(request) else {})})

    async def metrics(self, request: Request) -> Response:
        self._require_key(request)
        text = prometheus.generate_latest(self._metrics.registry)
        return Response(text, media_type=prometheus.CONTENT_TYPE_LATEST)

    async def _score(self, request: Request) -> Response:
        start = time.perf_counter()
        self._require_key(request)
        wanted = ScoreRequest.model_validate_json(await _body(request))
        with self._metrics.waiting.track_inprogress():
            answer = await self._replicas.score(wanted.query(self._people))
        self._metrics.count(answer, time.perf_counter() - start)
        return JSONResponse(wanted.reply(answer))

    def _has_key(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        return not self._key or (
            scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), self._key.encode())
        )

    def _require_key(self, request: Request) -> None:
        if not self._has_key(request):
            raise HTTPException(
                401, "Send the API key as `Authorization: Bearer KEY`.", {"WWW-Authenticate": "Bearer"}
            )


def build_app(replicas: Replicas, people: Mapping[str, Person], key: str | None) -> FastAPI:
    async def refuse(_: Request, error: Any) -> Response:
        return _refusal(error.status_code, error.detail, error.headers)

    app, routes = FastAPI(title="jurybox", redoc_url=None), _Routes(replicas, people, key)
    app.openapi = lambda: DOCUMENT  # type: ignore[method-assign]
    app.add_exception_handler(HTTPException, refuse)
    # Plain routes: FastAPI's own would read a body of any size, and quote it in their errors.
    app.add_route("/v1/score", routes.score, ["POST"])
    app.add_route("/healthz", routes.health, ["GET"])
    app.add_route("/metrics", routes.metrics, ["GET"])
    return app


async def _body(request: Request) -> bytearray:
    body, size = bytearray(), 0
    with suppress(ClientDisconnect):
        async for chunk in request.stream():
            size += len(chunk)
            if size <= MOST_BODY_BYTES:
                body += chunk
            elif size > 4 * MOST_BODY_BYTES:  # Until then it is read, or clients would miss the reply.
                break
    if size > MOST_BODY_BYTES:
        raise HTTPException(413, f"The body is over {MOST_BODY_BYTES:,} bytes.")
    return body


def _refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": cause[:_LONGEST_ERROR]}, status, headers)
