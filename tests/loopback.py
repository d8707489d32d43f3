"""An OpenAI-compatible server on loopback, whose answers come from a function."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received.append((dict(body), self.headers))
        body["text"] = "\n".join(map(text_of, body.get("messages", ())))
        body["key"] = self.headers["Authorization"]
        body["route"], body["azure_key"] = self.path, self.headers["api-key"]
        self.server.requests.append(body)
        answer = self.server.answer(body)
        if isinstance(answer, str):
            answer = {"message": {"content": answer}}
        if isinstance(answer, dict) and body.get("stream"):
            return self.stream(answer)
        if isinstance(answer, dict):
            answer = 200, {}, {"choices": [answer], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}
        return self.send(*answer)

    def stream(self, choice):
        chunk = {"id": "reply", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
        delta = {
            "index": 0,
            "delta": {"role": "assistant", **choice["message"]},
            "finish_reason": choice.get("finish_reason", "stop"),
        }
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(
            f"data: {json.dumps(chunk | {'choices': [delta], 'usage': usage})}\n\ndata: [DONE]\n\n".encode()
        )

    def do_GET(self):
        self.send(200, {}, {"data": [{"id": "scripted"}]})

    def send(self, status, headers, body):
        try:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for part in body if isinstance(body, Iterator) else [json.dumps(body).encode()]:
                self.wfile.write(part)
        except ConnectionError:
            pass  # the client gave up, as some tests mean it to

    def log_message(self, *arguments):
        pass


@contextmanager
def model_server(answer):
    """`answer` takes the request, and gives the reply's text, a whole choice, or (status, headers, body).

    A body is sent as JSON, unless it is an iterator of bytes.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.requests, server.url = answer, [], f"http://127.0.0.1:{server.server_port}/v1"
        server.received = []  # each request's body as it came, and its headers
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def in_turn(*answers):
    """Each answer once, and the last one from then on."""
    left = list(answers)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]
