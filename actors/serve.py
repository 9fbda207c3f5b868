"""SubJudge as a Ray Serve deployment."""

import asyncio
import logging
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pydantic
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

from cluster.session import Hardware
from jurybox.errors import InputError
from jurybox.scorer import api
from jurybox.spec import explain

_ROUTES = {"/v1/score": "POST", "/healthz": "GET"}


class SubJudge:
    def __init__(self, folders: Sequence[Path]) -> None:
        from jurybox.scorer.scorer import Scorer

        self._scorers = [Scorer.load(folder) for folder in folders]
        # One thread owns the models, which leaves the event loop free for health checks.
        self._model_thread = ThreadPoolExecutor(1)

    async def __call__(self, request: Request) -> JSONResponse:
        if (method := _ROUTES.get(request.url.path)) != request.method:
            return _refusal(405 if method else 404, "The routes are POST /v1/score and GET /healthz.")
        if method == "GET":
            return JSONResponse({"status": "ok", "criteria": [c for s in self._scorers for c in s.criteria]})
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > api.MOST_BODY_BYTES:
                return _refusal(413, f"The body is over {api.MOST_BODY_BYTES:,} bytes.")
        try:
            wanted = api.ScoreRequest.model_validate_json(body)
            scoring = self._model_thread.submit(api.answer, self._scorers, wanted)
            return JSONResponse(await asyncio.wrap_future(scoring))
        except pydantic.ValidationError as error:
            return _refusal(422, explain(error))
        except InputError as error:
            return _refusal(422, str(error))


def _refusal(status: int, cause: str) -> JSONResponse:
    return JSONResponse({"error": cause}, status)


def deploy(folders: Sequence[Path], port: int, hardware: Hardware) -> None:
    """Serve on the head's loopback, until `undeploy` or the end of the cluster."""
    if serve.status().proxies:
        raise InputError("Ray Serve already runs on this cluster, and its address may be open to others.")
    logs = {"log_level": logging.ERROR, "enable_access_log": False}
    logging.getLogger("ray.serve").setLevel(logging.ERROR)
    serve.start(
        proxy_location="HeadOnly", http_options={"host": "127.0.0.1", "port": port}, logging_config=logs
    )
    deployment = serve.deployment(SubJudge, max_ongoing_requests=128, ray_actor_options=hardware.one_device())
    try:
        serve.run(deployment.bind(folders), name="jurybox", logging_config=logs)
    except BaseException as error:
        undeploy()
        # Serve hands back a replica's failure as text only.
        if cause := re.search(r"jurybox\.errors\.InputError: (.*)", str(error)):
            raise InputError(cause[1]) from None
        raise


def undeploy() -> None:
    serve.shutdown()
