"""A server on the loopback interface that answers the hub's client from a folder."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

NAME = "someone/tiny"
RESTRICTED = "Access to model someone/tiny is restricted. Please log in."


class Hub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.commit = "a" * 40
        #: One of "up", "stalled", "failing" and "gated".
        self.state = "up"
        self.requests, self.downloads = [], []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        """Connections are refused from now on."""
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        if NAME in path:
            hub.requests.append(path)
        file = path.removeprefix(f"/{NAME}/resolve/main/")
        if hub.state == "stalled" and NAME in path:
            hub.closing.wait()
        elif hub.state == "failing":
            self.answer(503)
        elif path == f"/api/models/{NAME}":
            files = (entry for entry in hub.folder.rglob("*") if entry.is_file())
            siblings = [{"rfilename": str(entry.relative_to(hub.folder))} for entry in files]
            info = {"id": NAME, "sha": hub.commit, "siblings": siblings}
            self.answer(200, json.dumps(info).encode())
        elif file == path:
            self.answer(404, headers={"X-Error-Code": "RepoNotFound"})
        elif hub.state == "gated":
            self.answer(401, headers={"X-Error-Code": "GatedRepo", "X-Error-Message": RESTRICTED})
        elif not (hub.folder / file).is_file():
            self.answer(404, headers={"X-Error-Code": "EntryNotFound"})
        else:
            if self.command == "GET":
                hub.downloads.append(file)
            body = (hub.folder / file).read_bytes()
            etag = hashlib.sha256(body).hexdigest()
            self.answer(200, body, {"X-Repo-Commit": hub.commit, "ETag": f'"{etag}"'})

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
