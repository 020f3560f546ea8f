"""A stand-in Hub that also takes uploads, from the token `hf_write`."""

import base64
import json
import os
import re
from contextlib import contextmanager
from unittest import mock
from urllib.parse import urlsplit

from huggingface_hub import constants

from tests.hub_server import Handler, serve_hub


@contextmanager
def serve_writable_hub(cache):
    with (
        serve_hub(cache) as hub,
        mock.patch.dict(os.environ, HF_TOKEN="hf_write"),
        mock.patch.multiple(constants, HF_HUB_DISABLE_IMPLICIT_TOKEN=False, HF_HUB_DISABLE_XET=True),
    ):
        hub.RequestHandlerClass, hub.private, hub.hardware = UploadHandler, {}, {}
        hub.is_free_account, hub.large_files = False, {}
        yield hub


class UploadHandler(Handler):
    def do_POST(self):
        if "/paths-info/" in self.path:
            return self.answer()
        path, body = urlsplit(self.path).path, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path.startswith("/storage/"):
            self.server.large_files[path.removeprefix("/storage/")] = body
            return self.send(200, {})
        if self.headers.get("Authorization") != "Bearer hf_write":
            return self.fail(403, "Forbidden")
        if path == "/api/validate-yaml":
            return self.send(200, {})
        if path == "/api/repos/create":
            return self.create(json.loads(body))
        if path.endswith("/objects/batch"):
            return self.send(200, {"objects": list(map(self.place_for, json.loads(body)["objects"]))})
        kind, repo, action = re.match(r"/api/(\w+)s/([^/]+/[^/]+)/(\w+)", path).groups()
        if action == "settings":
            self.server.private[repo] = json.loads(body)["visibility"] == "private"
            return self.send(200, {})
        if action == "hardware":
            self.server.hardware[repo] = json.loads(body)["flavor"]
            return self.send(200, {"stage": "BUILDING"})
        if action == "preupload":
            files = [
                file | {"uploadMode": "lfs" if file["path"].endswith(".parquet") else "regular", "shouldIgnore": False}
                for file in json.loads(body)["files"]
            ]
            return self.send(200, {"files": files})
        return self.commit(kind, repo, map(json.loads, body.splitlines()))

    def place_for(self, large_file):
        """As in Git LFS, a file that is already stored gets no address to upload to."""
        actions = {"upload": {"href": f"{self.server.url}/storage/{large_file['oid']}"}}
        return large_file if large_file["oid"] in self.server.large_files else large_file | {"actions": actions}

    def commit(self, kind, repo, lines):
        folder = self.server.cache / "uploads" / repo
        for action, file in ((line["key"], line["value"]) for line in lines if line["key"] != "header"):
            (path := folder / file["path"]).parent.mkdir(parents=True, exist_ok=True)
            if action == "deletedFile":
                path.unlink()
            elif action == "lfsFile":
                path.write_bytes(self.server.large_files[file["oid"]])
            else:
                path.write_bytes(base64.b64decode(file["content"]))
        sha = self.server.add(repo, folder, kind)
        return self.send(200, {"commitOid": sha, "commitUrl": f"{self.server.url}/{repo}/commit/{sha}"})

    do_PUT = do_POST

    def do_GET(self):
        repo = re.fullmatch(r"/api/\w+/([^/]+/[^/]+)", urlsplit(self.path).path)
        if repo and repo[1] in self.server.private and "blobs" not in self.path:
            sha, files = next((r["main"] for (_, name), r in self.server.repos.items() if name == repo[1]), (None, {}))
            info = {"id": repo[1], "sha": sha, "siblings": [{"rfilename": name} for name in files]}
            return self.send(200, info | {"private": self.server.private[repo[1]]})
        if listing := re.fullmatch(r"/api/(\w+)s/([^/]+/[^/]+)/tree/main", urlsplit(self.path).path):
            _, files = self.server.repos.get(listing.groups(), {}).get("main", (None, {}))
            return self.send_tree("", files, urlsplit(self.path))
        return self.answer()

    def create(self, request):
        repo = f"{request['organization']}/{request['name']}"
        status = 409 if repo in self.server.private else 200
        if request.get("type") == "space":
            if self.server.is_free_account and request.get("hardware") != "zero-a10g":
                return self.fail(402, "PaymentRequired")
            self.server.hardware.setdefault(repo, request.get("hardware"))
        self.server.private.setdefault(repo, request.get("visibility") == "private" or bool(request.get("private")))
        return self.send(status, {"url": f"{self.server.url}/{repo}"})
