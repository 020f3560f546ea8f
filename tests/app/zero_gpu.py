"""ZeroGPU without a GPU: its scheduler as a loopback server, and, run as a script, a Space under the real `spaces`."""

import json
import runpy
import sys
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

QUOTA = 120


class Scheduler(ThreadingHTTPServer):
    """Charges each visitor's token with all that it books, and the whole card double."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.spent = [], Counter()

    def reply(self, path, query):
        self.calls.append((path, query))
        if path != "/schedule":
            return 200, {}
        token, cost = query.get("token"), int(query["durationSeconds"]) * (2 if query["gpuSize"] == "xlarge" else 1)
        if self.spent[token] + cost > QUOTA:
            return 429, {"left": QUOTA - self.spent[token], "wait": 3600}
        self.spent[token] += cost
        return 200, {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "GPU-0", "allowToken": "allowed"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        address = urlsplit(self.path)
        status, content = self.server.reply(address.path, dict(parse_qsl(address.query)))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


def run_app():
    """Only the three steps that touch a real card are replaced. Weights still reach the forked worker alone."""
    from spaces.zero import torch as zero_torch
    from spaces.zero.torch.patching import cuda_aliases

    def move(callback):
        for placeholder, weight in list(cuda_aliases.items()):
            placeholder.data = weight

    zero_torch.pack, zero_torch.init, zero_torch.move = lambda: 0, lambda uuid: None, move
    sys.path.insert(0, "")
    runpy.run_path("app.py", run_name="__main__")


if __name__ == "__main__":
    run_app()
