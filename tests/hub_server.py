"""A loopback stand-in for the Hugging Face Hub, which serves local folders as repos.

with serve_hub(tmp_path / "cache") as hub:
    sha = hub.add("owner/name", folder)     # or repo_type="dataset", revision="v2"
    hub.rate_limit(2, matching="/resolve/")
    snapshot_download("owner/name")         # in this process; a subprocess needs env=hub.environment
    hub.requests, hub.downloads
"""

import hashlib
import json
import os
import re
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, unquote, urlencode, urlsplit

from huggingface_hub import HfFileSystem, constants, hf_api

REPO = r"(?P<repo>[^/]+/[^/]+)"
API = re.compile(
    rf"/api/(?P<kind>model|dataset)s/{REPO}(/(?P<action>revision|tree|paths-info)/(?P<revision>[^/]+)/?(?P<path>.*))?"
)
RESOLVE = re.compile(rf"/((?P<kind>dataset)s/)?{REPO}/(?P<action>resolve)/(?P<revision>[^/]+)/(?P<path>.+)")


class Hub(ThreadingHTTPServer):
    page_size = 1000

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cache = Path(cache)
        self.repos = {}
        self.requests = []  # (method, path, status)
        self.downloads = []  # paths within their repos
        self.refusals = []
        self.lock = threading.Lock()

    def add(self, repo_id, folder, repo_type="model", revision="main"):
        """Serve the folder's present contents at `revision` and at the commit hash that this returns."""
        paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        sha = _sha(repr([(name, _sha(content)) for name, content in files.items()]).encode())
        self.repos.setdefault((repo_type, repo_id), {}).update({revision: (sha, files), sha: (sha, files)})
        return sha

    def rate_limit(self, count, matching="", reset=0):
        """Answer 429 to the next `count` requests whose path contains `matching`."""
        self.refusals += [(matching, reset)] * count

    @property
    def environment(self):
        """For a subprocess. `datasets` there would ask the real viewer about a Hub id, so load those in process."""
        return os.environ | {
            "HF_ENDPOINT": self.url,
            "HF_HOME": str(self.cache),
            "HF_HUB_CACHE": str(self.cache / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        url = urlsplit(self.path)
        form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        with self.server.lock:
            if refusal := next((refusal for refusal in self.server.refusals if refusal[0] in self.path), None):
                self.server.refusals.remove(refusal)
                return self.fail(429, "RateLimited", {"RateLimit": f'"api";r=0;t={refusal[1]}'})
        route = API.fullmatch(url.path) or RESOLVE.fullmatch(url.path)
        if not route or (revisions := self.server.repos.get((route["kind"] or "model", route["repo"]))) is None:
            return self.fail(404, "RepoNotFound")
        if (revision := unquote(route["revision"] or "main")) not in revisions:
            return self.fail(404, "RevisionNotFound")
        sha, files = revisions[revision]
        path = unquote(route["path"] or "")
        match route["action"]:
            case "resolve":
                return self.send_file(path, files, sha)
            case "tree":
                return self.send_tree(path, files, url)
            case "paths-info":
                return self.send(200, [e for e in _entries(files) if e["path"] in parse_qs(form).get("paths", [])])
        siblings = [
            {"rfilename": name, "size": len(content), "blobId": _sha(content)} for name, content in files.items()
        ]
        return self.send(200, {"id": route["repo"], "sha": sha, "private": False, "tags": [], "siblings": siblings})

    do_GET = do_HEAD = do_POST = answer

    def send_file(self, path, files, sha):
        if path not in files:
            return self.fail(404, "EntryNotFound", {"X-Repo-Commit": sha})
        content = files[path]
        headers = {"X-Repo-Commit": sha, "ETag": f'"{_sha(content)}"', "Accept-Ranges": "bytes"}
        if self.command == "GET":
            self.server.downloads.append(path)
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            start, end = int(span[1]), min(int(span[2] or len(content)), len(content) - 1)
            headers["Content-Range"] = f"bytes {start}-{end}/{len(content)}"
            return self.send(206, content[start : end + 1], headers)
        return self.send(200, content, headers)

    def send_tree(self, folder, files, url):
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        prefix = f"{folder}/" if folder else ""
        entries = [entry for entry in _entries(files) if entry["path"].startswith(prefix)]
        if folder and not entries:
            return self.fail(404, "EntryNotFound")
        if query.get("recursive", "").lower() != "true":
            entries = [entry for entry in entries if "/" not in entry["path"].removeprefix(prefix)]
        start = int(query.get("cursor", 0))
        end = start + self.server.page_size
        link = f'<{self.server.url}{url.path}?{urlencode(query | {"cursor": end})}>; rel="next"'
        return self.send(200, entries[start:end], {"Link": link} if end < len(entries) else {})

    def fail(self, status, code, headers=None):
        self.send(status, {"error": code}, {"X-Error-Code": code} | (headers or {}))

    def send(self, status, body, headers=None):
        self.server.requests.append((self.command, unquote(urlsplit(self.path).path), status))
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def _sha(content):
    return hashlib.sha1(content).hexdigest()


def _entries(files):
    folders = sorted({folder.as_posix() for name in files for folder in Path(name).parents[:-1]})
    return [{"type": "directory", "path": name, "oid": _sha(name.encode()), "size": 0} for name in folders] + [
        {"type": "file", "path": name, "oid": _sha(content), "size": len(content)} for name, content in files.items()
    ]


@contextmanager
def serve_hub(cache):
    """Start a Hub and point this process's `huggingface_hub` and `datasets` at it, with their caches in `cache`."""
    import datasets.config

    with Hub(cache) as hub, ExitStack() as stack:
        # Both libraries read the environment once, on import.
        for patch in (
            mock.patch.multiple(
                constants,
                ENDPOINT=hub.url,
                HUGGINGFACE_CO_URL_TEMPLATE=hub.url + "/{repo_id}/resolve/{revision}/{filename}",
                HF_HUB_CACHE=str(hub.cache / "hub"),
                HF_HUB_OFFLINE=False,
                HF_HUB_DISABLE_IMPLICIT_TOKEN=True,
                HF_HUB_DISABLE_TELEMETRY=True,
            ),
            mock.patch.object(hf_api.api, "endpoint", hub.url),
            mock.patch.multiple(
                datasets.config,
                HF_ENDPOINT=hub.url,
                HUB_DATASETS_URL=hub.url + "/datasets/{repo_id}/resolve/{revision}/{path}",
                HF_DATASETS_CACHE=hub.cache / "datasets",
                HF_HUB_OFFLINE=False,
                HF_UPDATE_DOWNLOAD_COUNTS=False,
                USE_PARQUET_EXPORT=False,
            ),
        ):
            stack.enter_context(patch)
        stack.callback(HfFileSystem.clear_instance_cache)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(hub.shutdown)
        yield hub
