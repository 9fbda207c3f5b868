"""An OpenAI-format server on loopback. Its judges are simulated: they read a number planted in the text."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Seen(NamedTuple):
    at: float
    body: dict
    authorization: str


def completion(text, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": finish_reason,
    }
    usage = {"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 102}
    return (
        200,
        {
            "id": "c",
            "object": "chat.completion",
            "created": 0,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        },
        {},
    )


def refusal(status, message, code=None, **headers):
    return status, {"error": {"message": message, "type": "error", "code": code}}, headers


def planted(body):
    system, user = (message["content"] for message in body["messages"])
    if "Answer the question" in system:
        return completion(f"An answer of quality {len(system) % 10}")
    numbers = [int(number) for number in re.findall(r"(?:quality|strictness:) (\d+)", user)]
    if "Compare A and B" in system:
        a, b = numbers[-2:]
        return completion("tie" if a == b else "A" if a > b else "B")
    return completion(f"Score: {numbers[-1]}")


class Provider(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.seen = []
        self.respond = planted

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(Seen(time.monotonic(), body, self.headers["Authorization"]))
        status, reply, headers = self.server.respond(body)
        payload = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(payload),
            **headers,
        }.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
