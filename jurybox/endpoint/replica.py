"""One copy of the served models. It takes new ones in without a pause."""

import asyncio
import logging
from contextlib import ExitStack
from typing import Any

from jurybox.endpoint.settings import Settings
from jurybox.engine.queries import Answer, Overloaded, Query
from jurybox.errors import InputError
from jurybox.scorer.saved import MODEL_FOLDERS, SavedModel, version_at
from jurybox.storage import Place

_WATCH_SECONDS = 2
_RETRY_SECONDS = 20


class Replica:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._update_error = settings, ""
        self._engine, self._versions = self._load()

    async def score(self, query: Query) -> Answer | InputError | Overloaded:
        """Refusals are returned, as Serve would log a raised one and its text may quote the request."""
        try:
            pending = await asyncio.to_thread(self._engine.submit, query, self._settings.max_wait)
        except (InputError, Overloaded) as refusal:
            return refusal
        return await asyncio.wrap_future(pending)

    async def describe(self) -> dict[str, Any]:
        layouts = self._engine.layouts
        return {
            "criteria": list(layouts),
            "ranges": {name: list(layout.range) for name, layout in layouts.items()},
            "versions": self._versions,
            **self._engine.figures(),
            **({"update_error": self._update_error} if self._update_error else {}),
        }

    async def watch(self) -> None:
        """A model that cannot be loaded, such as one half copied, leaves the old one serving."""
        while self._settings.watch:
            await asyncio.sleep(_WATCH_SECONDS)
            try:
                if await asyncio.to_thread(self._stored_versions) != self._versions:
                    self._engine, self._versions = await asyncio.to_thread(self._load)
                self._update_error = ""
            except Exception as error:
                logging.getLogger(__name__).warning("The new model was not loaded: %s", error)
                await asyncio.sleep(_RETRY_SECONDS if self._update_error else 0)
                self._update_error = str(error)

    def _stored_versions(self) -> list[str]:
        return [version_at(Place.of(model)) for model in self._settings.models]

    def _load(self) -> tuple[Any, list[str]]:
        from jurybox.engine.engine import Engine

        settings = self._settings
        with ExitStack() as stack:
            folders = [stack.enter_context(Place.of(own).readable(MODEL_FOLDERS)) for own in settings.models]
            models = list(map(SavedModel.open, folders))
            cache_bytes = None if settings.cache_gb is None else int(settings.cache_gb * 2**30)
            engine = Engine(
                models, cache_bytes=cache_bytes, precision=settings.precision, compiled=settings.compile
            )
        engine.warm_up()
        return engine, [saved.version for saved in models]
