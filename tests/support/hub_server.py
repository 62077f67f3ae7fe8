"""A small hub on the loopback interface, which can be told to misbehave."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

COMMIT = "ab" * 20


def listing(path, data):
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    entry = {"type": "file", "path": path, "size": len(data), "oid": blob}
    large = {"lfs": {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}}
    return entry | (large if path.endswith((".safetensors", ".gguf")) else {})


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": length or len(body)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server.hub, unquote(self.path)
        is_storage = self.server is hub.storage
        hub.requests.append(
            (is_storage, path, self.headers["Authorization"], self.headers["Range"])
        )
        if is_storage:
            self.send_file(path[1:])
        elif f"/{hub.name}/" not in path:
            self.answer(404)
        elif "/revision/" in path:
            self.answer(200, json.dumps({"sha": COMMIT}).encode())
        elif "/tree/" in path:
            entries = [listing(*file) for file in hub.files.items()]
            if "page=2" in path:
                self.answer(200, json.dumps(entries[2:]).encode())
            else:
                self.answer(
                    200,
                    json.dumps(entries[:2]).encode(),
                    Link=f'<{hub.url}{path}&page=2>; rel="next"',
                )
        else:
            name = self.path.split(f"/resolve/{COMMIT}/")[1]
            self.answer(302, Location=f"http://127.0.0.1:{hub.storage.server_port}/{name}")

    def send_file(self, name):
        faults = self.server.hub.faults.get(name)
        fault = faults.pop(0) if faults else None
        data = self.server.hub.files[name]
        first = 0 if fault == "no ranges" else int((self.headers["Range"] or "bytes=0-")[6:-1])
        span = {"Content_Range": f"bytes {first}-{len(data) - 1}/{len(data)}"} if first else {}
        data = data[first:]
        if fault == "rate limit":
            self.answer(429, b"slow down", RateLimit='"resolvers";r=0;t=2')
        elif isinstance(fault, int):
            self.answer(fault, b"not the file", Retry_After=1 if fault == 429 else 0)
        else:
            body = {"cut": data[: len(data) // 2], "corrupt": data[::-1]}.get(fault, data)
            self.answer(206 if first else 200, body, len(data), **span)


class Hub:
    """`files` is the repository `name`, and `faults` what each file's next downloads meet.

    Files come from a second server, as the real hub's do.
    """

    def __init__(self):
        self.name = "org/model"
        self.files, self.faults, self.requests = {}, {}, []
        self.front, self.storage = (
            ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)
        )
        self.url = f"http://127.0.0.1:{self.front.server_port}"
        for server in (self.front, self.storage):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()

    def downloads(self):
        return [(path[1:], span) for is_storage, path, _, span in self.requests if is_storage]
