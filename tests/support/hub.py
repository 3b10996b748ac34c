"""A stand-in for the Hugging Face Hub on loopback, which the real client talks to."""

import hashlib
import json
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse


class StandInHub:
    def __init__(self):
        self.commits = {}  # (repo, commit): files
        self.branches = {}  # (repo, branch): commit
        self.parameters = {}  # by repo
        self.busy = Counter()  # answers of 429 still to give, by "api" or a file's name
        self.busy_headers = {"Retry-After": 0}
        self.cut_short = Counter()  # transfers still to break off, by a file's name
        self.garbled = Counter()
        self.sent = []  # (repo, commit, name) of each file sent to its end
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"hub": self}))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def publish(self, repo, branch, folder):
        files = {path.name: path.read_bytes() for path in sorted(folder.iterdir())}
        commit = hashlib.sha1(branch.encode() + b"".join(files.values())).hexdigest()
        self.commits[repo, commit], self.branches[repo, branch] = files, commit
        return commit

    def weights_sent(self):
        return [name for _, _, name in self.sent if name.endswith((".safetensors", ".bin"))]


def _use_up(counter, key):
    counter[key] -= (left := counter[key] > 0)
    return left


class _Handler(BaseHTTPRequestHandler):
    hub: StandInHub

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=(), length=None):
        self.send_response(status)
        for name, value in {"Content-Length": length or len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        path = unquote(urlparse(self.path).path)
        api = re.fullmatch(r"/api/models/([^/]+/[^/]+)/revision/(.+)()", path)
        match = api or re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path)
        if not match or match[1] not in {repo for repo, _ in self.hub.commits}:
            return self.answer(404, headers={"X-Error-Code": "RepoNotFound"})
        repo, revision, name = match.groups()
        if self.command == "GET" and _use_up(self.hub.busy, name or "api"):
            return self.answer(429, headers=self.hub.busy_headers)
        commit = self.hub.branches.get((repo, revision), revision)
        if (files := self.hub.commits.get((repo, commit))) is None:
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if api:
            siblings = [
                {
                    "rfilename": n,
                    "size": len(b),
                    "lfs": {"size": len(b), "sha256": hashlib.sha256(b).hexdigest(), "pointerSize": 1},
                }
                for n, b in files.items()
            ]
            info = {"id": repo, "sha": commit, "siblings": siblings}
            if total := self.hub.parameters.get(repo):
                info["safetensors"] = {"parameters": {"F32": total}, "total": total}
            return self.answer(200, json.dumps(info).encode())
        if name not in files:
            return self.answer(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.answer(206, files[name][int(part[1]) : int(part[2]) + 1])
        return self.send_file(repo, commit, name, files[name])

    do_HEAD = do_GET

    def send_file(self, repo, commit, name, content):
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if self.command == "GET" and _use_up(self.hub.cut_short, name):
            return self.answer(200, content[: len(content) // 2], headers, length=len(content))
        if self.command == "GET":
            content = content[:-4] + b"oops" if _use_up(self.hub.garbled, name) else content
            self.hub.sent.append((repo, commit, name))
        return self.answer(200, content, headers)
