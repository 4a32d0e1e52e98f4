"""A peer's one way out: a loopback server that passes its calls to Ollama and its commands to the container."""

import json
import math
import secrets
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from repopilot.domain.errors import Fault, ProviderFault
from repopilot.llm.profiles import estimate_tokens

WINDOW_STEP = 16_384
"""Ollama loads the model again, and forgets its cache, whenever the window changes. So it grows in large steps."""


class Relay:
    def __init__(self, ollama, reply_tokens, limit, run):
        """`run(command, seconds)` gives a `Completed`."""
        self.ollama, self.reply_tokens, self.run = ollama, reply_tokens, run
        self.deadline = time.monotonic() + limit
        self.calls, self.refused, self.fault = [], [], None

    @property
    def remaining(self):
        return max(0.01, self.deadline - time.monotonic())

    @property
    def replies(self):
        return [call["reply"] for call in self.calls if "message" in call.get("reply", {})]

    def chat(self, asked):
        """With the decoding settings that RepoPilot gives the same model, and a window that cuts nothing."""
        needed = estimate_tokens(json.dumps([asked["messages"], asked.get("tools")])) + self.reply_tokens
        window = math.ceil(needed / WINDOW_STEP) * WINDOW_STEP
        ours = {"num_ctx": window, "num_predict": self.reply_tokens, "repeat_penalty": 1, "seed": 0}
        request = asked | {"options": asked.get("options", {}) | ours, "think": False, "stream": False}
        self.calls.append(call := {"request": request})
        status, call["reply"] = self.forward("/api/chat", request)
        return status, call["reply"]

    def forward(self, path, body):
        try:
            answer = httpx.post(self.ollama + path, json=body, timeout=self.remaining, trust_env=False)
            return answer.status_code, answer.json()
        except httpx.ReadTimeout:
            return 504, {"error": "The time limit was reached."}
        except (httpx.HTTPError, ValueError) as error:
            raise ProviderFault(f"Ollama at {self.ollama} broke off ({error}).") from error

    def command(self, asked):
        done = self.run(asked.get("command"), self.remaining)
        return 200, {"output": done.output, "returncode": done.exit_code, "timed_out": done.timed_out}

    def files(self):
        return {f"{number:02}-call.txt": _readable(call) for number, call in enumerate(self.calls, 1)}


def _readable(call):
    reply = call.get("reply", {})
    said = reply.get("message") or {"content": reply.get("error", "")}
    parts = [(message["role"], message) for message in call["request"]["messages"]]
    parts.append(("options", {"content": json.dumps(call["request"]["options"])}))
    parts.append((f"reply ({reply.get('prompt_eval_count', 0)} tokens in, {reply.get('eval_count', 0)} out)", said))
    texts = (
        f"======== {heading} ========\n{message.get('content') or ''}\n"
        + "".join(f"{json.dumps(tool)}\n" for tool in message.get("tool_calls") or ())
        for heading, message in parts
    )
    return "\n".join(texts).encode(errors="replace")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        relay, key = self.server.relay, self.server.key
        routes = {
            f"/{key}/api/chat": relay.chat,
            f"/{key}/api/show": lambda asked: relay.forward("/api/show", asked),
            f"/{key}/run": relay.command,
        }
        if self.path not in routes:
            return self.refuse()
        try:
            return self.answer(*routes[self.path](json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        except Fault as fault:
            relay.fault = fault
            return self.answer(502, {"error": str(fault)})

    def refuse(self):
        """It is also the peer's proxy, so a request for any other host ends here."""
        self.server.relay.refused.append(f"{self.command} {self.path}")
        self.answer(403, {"error": "Only the model and the container can be reached."})

    def do_GET(self):
        self.refuse()

    def do_CONNECT(self):
        self.refuse()

    def answer(self, status, document):
        data = json.dumps(document).encode()
        with suppress(ConnectionError):  # The peer was stopped at the time limit.
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving(relay):
    """Gives the variables that point a peer at it. Leaving waits for a call or a command that is under way."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.daemon_threads, server.relay, server.key = False, relay, secrets.token_hex(16)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {
                **dict.fromkeys(("OLLAMA_API_BASE", "RELAY"), f"{address}/{server.key}"),
                **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), address),
                "NO_PROXY": "127.0.0.1",
            }
        finally:
            server.shutdown()
