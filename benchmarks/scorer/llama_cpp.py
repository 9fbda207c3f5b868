"""The engine beside llama.cpp's server with its prompt cache, on the same prompts and cores.

    python -m benchmarks.scorer.llama_cpp LLAMA_SERVER SMOLLM2_135M.gguf...

llama.cpp gets one slot, which holds the person, and runs the backbone without the adapter.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.scorer.engine import seconds
from benchmarks.scorer.workload import SMALL, person, query, write_model
from jurybox.engine.engine import Engine
from jurybox.engine.queries import Query
from tests.integration.commands import free_port, http, started, wait_until


def main(server: str, *models: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        engine = Engine([write_model(SMALL, SMALL, Path(folder))])
    url, prompter = f"http://127.0.0.1:{(port := free_port())}", engine.lanes["harm"].prompter
    new = [query(person(number)) for number in range(3)]
    known = [query(new[-1].person) for _ in range(30)]
    prompts = {
        own.cases[0]: prompter.whole_text("harm", own.person, own.cases[0].text) for own in new + known
    }

    def peer(own: Query) -> None:
        body = {"prompt": prompts[own.cases[0]], "n_predict": 1, "n_probs": 10, "cache_prompt": True}
        assert http(f"{url}/completion", body)[0] == 200

    def show(name: str, work: object) -> None:
        print(f"{name}: new {seconds(work, new) * 1000:,.0f} ms, known {seconds(work, known) * 1000:.1f} ms")

    show("engine", lambda own: engine.answer([own]))
    options = ["--host", "127.0.0.1", "--port", port, "-c", 8192, "-np", 1, "-t", os.cpu_count()]
    for model in models:
        for flash in ("on", "off"):
            with started(server, "-m", model, "-fa", flash, *options, quiet=True):
                wait_until(lambda: http(f"{url}/health")[0] == 200)
                show(f"{Path(model).name}, flash attention {flash}", peer)


if __name__ == "__main__":
    main(*sys.argv[1:])
