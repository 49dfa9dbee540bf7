"""A server on loopback that streams chat completions as each test tells it to."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = b"data: [DONE]\n\n"


def event(payload):
    return f"data: {json.dumps(payload)}\n\n".encode()


def delta(reason=None, **fields):
    return event({"choices": [{"delta": fields, "finish_reason": reason}]})


def usage(completion_tokens, **fields):
    return event({"choices": [], "usage": {"completion_tokens": completion_tokens} | fields})


class Scripted(BaseHTTPRequestHandler):
    """Counts a token for every five characters, and remembers prompts. `server.handler` can answer in its place."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_GET(self):
        pages = {"/v1/models": {"data": [{"id": name} for name in self.server.models]}} | self.server.pages
        page = pages.get(self.path, "Not found")
        self.respond(200 if self.path in pages else 404, page if isinstance(page, str) else json.dumps(page))

    def do_POST(self):
        self.start = time.perf_counter()
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(self)
        with suppress(OSError):
            self.server.handler(self)
        self.close_connection = True

    def respond(self, status, text, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(text.encode())}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def stream(self, *parts, end=True):
        """Each part is bytes to send, or seconds to wait."""
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.sent = []
        for part in [*parts, *([b""] if end else [])]:
            if isinstance(part, bytes):
                self.sent.append((time.perf_counter() - self.start) * 1000)
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            else:
                time.sleep(part)

    def answer(self, text="Marta", wait=0.0):
        prompt = "".join(message["content"] for message in self.body["messages"])
        tokens, seen = len(prompt) // 5, sum(request.body == self.body for request in self.server.requests) > 1
        cached = {"cached_tokens": tokens - 1 if seen else 3}
        counts = usage(self.body["max_tokens"], prompt_tokens=tokens, prompt_tokens_details=cached)
        self.stream(wait, delta(content=text), delta("length"), counts)

    def hang(self):
        self.server.closing.wait()

    @property
    def is_probe(self):
        return self.body.get("max_tokens") == 1


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serve():
    """`handler` answers each POST, which `requests` keeps. `pages` has the answer to a GET, by its path."""
    with Server(("127.0.0.1", 0), Scripted) as server:
        server.handler, server.requests, server.models, server.pages = Scripted.answer, [], ["scripted"], {}
        server.url, server.closing = f"http://127.0.0.1:{server.server_port}/v1", threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()
