"""A real HTTP server on loopback that speaks chat completions, as a test scripts it."""

import hashlib
import json
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RESET = object()
TRIALS = ("Reply with the word ready.", "Call read_clock", "Name a colour.")


@dataclass
class Raw:
    status: int
    body: str
    headers: dict = field(default_factory=dict)


def text_of(body):
    parts = [message["content"] for message in body["messages"]]
    return "\n".join(p if isinstance(p, str) else "".join(q.get("text", "") for q in p) for p in parts)


def images_of(body):
    parts = [
        part for message in body["messages"] if isinstance(message["content"], list) for part in message["content"]
    ]
    return [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]


def completion(content, usage=(100, 3), **message):
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return {"choices": [{"message": {"content": content, **message}, "finish_reason": "stop"}], "usage": counts}


def tool_call(name, arguments="{}"):
    return completion(None, tool_calls=[{"id": f"id_{name}", "function": {"name": name, "arguments": arguments}}])


def by_content(body):
    """A or B, and always the same for the same request."""
    return "AB"[hashlib.sha256(json.dumps(body["messages"]).encode()).digest()[0] % 2]


class Server(ThreadingHTTPServer):
    """`reply` and `trial` map a request to text, a completion, Raw or RESET. Preflights go to `trial`."""

    request_queue_size = 128

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.reply, self.trial = by_content, lambda body: "ready"
        self.requests, self.headers = [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ["--model", "openai:m", "--base-url", self.url]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def respond(self, path, body):
        if text_of(body).startswith(TRIALS):
            return self.trial(body)
        self.requests.append(body)
        return self.reply(body)

    def calls_tools(self):
        self.trial = lambda body: tool_call("read_clock") if "tools" in body else "ready"

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that was killed or timed out is what these tests are about."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send(Raw(200, json.dumps({"object": "list", "data": [{"id": "m"}, {"id": "llava-13b"}]})))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append({name.title(): value for name, value in self.headers.items()})
        return self.send(self.server.respond(self.path, body))

    def send(self, reply):
        if reply is RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return self.connection.close()
        if not isinstance(reply, Raw):
            reply = Raw(200, json.dumps(completion(reply) if isinstance(reply, str) else reply))
        with suppress(OSError):
            self.send_response(reply.status)
            for name, value in {"Content-Type": "application/json", **reply.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(reply.body.encode())))
            self.end_headers()
            self.wfile.write(reply.body.encode())
        return None

    def log_message(self, *arguments):
        pass
