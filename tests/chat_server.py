"""An OpenAI-compatible endpoint on the loopback interface, which misbehaves on request.

with ChatServer(lambda request: {"answer": "Yes"}, faults=["429", "broken_json"]) as server:
    client = ChatClient(ChatSettings(model="judge", base_url=server.url))
"""

import base64
import io
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

PROMPT_TOKENS, COMPLETION_TOKENS = 100, 10


@dataclass
class Request:
    body: dict
    authorization: str

    @property
    def schema(self):
        """The name of the class that the reply must fit."""
        return self.body["response_format"]["json_schema"]["name"]

    @property
    def text(self):
        return "\n".join(part["text"] for part in self._parts("text"))

    @property
    def images(self):
        urls = [part["image_url"]["url"] for part in self._parts("image_url")]
        return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]

    def _parts(self, kind):
        return [part for part in self.body["messages"][0]["content"] if part["type"] == kind]


@dataclass
class Fault:
    """A status such as "429", or "timeout", "trickle", "quota", "refusal", "broken_json" or "not_a_completion"."""

    kind: str


@dataclass
class RawBody:
    """A response body that is sent as it is, with status 200."""

    content: dict


class ChatServer(ThreadingHTTPServer):
    """Replies with `answer(request)`: a dict is sent as JSON, a string as it is, and a `Fault` is acted out.

    `faults` names what the first requests get instead, one each; `None` stands for a proper reply.
    """

    request_queue_size = 512

    def __init__(self, answer, faults=(), latency=0.0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.faults, self.latency = answer, iter(faults), latency
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that time out or are killed hang up, which is no error of the server."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, self.headers.get("Authorization", ""))
        self.server.requests.append(request)
        fault = next(self.server.faults, None)
        time.sleep(self.server.latency)
        match Fault(fault) if fault else self.server.answer(request):
            case Fault("timeout"):
                self.server.closing.wait()
                self.close_connection = True
            case Fault("trickle"):
                self.send_response(200)
                self.send_header("Content-Length", str(10**9))
                self.end_headers()
                while not self.server.closing.wait(0.02):
                    self.wfile.write(b" ")
                self.close_connection = True
            case Fault("quota"):
                self._send(429, json.dumps({"error": {"message": "Top up.", "code": "insufficient_quota"}}))
            case Fault("refusal"):
                self._complete(content=None, refusal="I cannot help with that.")
            case Fault("broken_json"):
                self._complete(content='{"answer": "cut of')
            case Fault("not_a_completion"):
                self._send(200, "<html>Sign in to this network</html>")
            case Fault(status):  # Real servers quote the key in their errors too.
                self._send(int(status), json.dumps({"error": {"message": f"No luck for {request.authorization}"}}))
            case RawBody(content):
                self._send(200, json.dumps(content))
            case reply:
                self._complete(content=reply if isinstance(reply, str) else json.dumps(reply))

    def _complete(self, **message):
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}
        self._send(200, json.dumps({"object": "chat.completion", "choices": [choice], "usage": usage}))

    def _send(self, status, text):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text.encode())))
        self.send_header("Retry-After", "0.01")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
