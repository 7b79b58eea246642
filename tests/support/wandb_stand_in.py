"""A loopback server that plays wandb's: enough to open a run, stream its rows and go down."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class WandbStandIn:
    """Answers 503 while `down`, which a test may change at any time.

    with WandbStandIn(down=True) as server:
        subprocess.run(..., env={**os.environ, **server.environment})
    """

    def __init__(self, *, down: bool = False) -> None:
        self.down = down
        # Leave GraphQL requests unanswered, as an overloaded server does.
        self.hung = False
        self.requests = 0
        self.upserts: list[dict[str, Any]] = []
        self.history: list[dict[str, Any]] = []
        self.exit_codes: list[int] = []
        self.views: list[dict[str, Any]] = []
        self._closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self._server.handle_error = lambda *_: None  # A killed client is no error here.
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {
            "WANDB_BASE_URL": self.url,
            "WANDB_API_KEY": "0" * 40,
            "WANDB_MODE": "online",
            # The shortest that wandb honours. Its default is 15 seconds.
            "WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL": "1",
            "no_proxy": "127.0.0.1",
            "NO_PROXY": "127.0.0.1",
        }

    def __enter__(self) -> "WandbStandIn":
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path: str, body: bytes) -> dict[str, Any]:
        if path.endswith("/file_stream"):
            return self._stream(json.loads(body))
        if path == "/graphql" and body:
            if self.hung:
                self._closed.wait()
            request = json.loads(body)
            return {"data": self._graphql(request["query"], request.get("variables") or {})}
        return {}

    def _stream(self, request: dict[str, Any]) -> dict[str, Any]:
        if chunk := request.get("files", {}).get("wandb-history.jsonl"):
            # A chunk says at which line it starts, so one that is sent again replaces itself.
            start, lines = chunk["offset"], chunk["content"]
            self.history[start : start + len(lines)] = map(json.loads, lines)
        if request.get("complete"):
            self.exit_codes.append(request.get("exitcode", 0))
        return {}

    def _graphql(self, query: str, variables: dict[str, Any]) -> dict[str, Any]:
        if "upsertBucket" in query:
            self.upserts.append(variables)
            first = self.upserts[0]
            project = {"id": "p", "name": first["project"], "entity": {"id": "e", "name": "team"}}
            bucket = {"id": "b", "name": variables.get("name"), "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if "upsertView" in query:
            self.views.append(variables)
            return {
                "upsertView": {"view": {"id": "v", "name": variables["name"]}, "inserted": True}
            }
        if "RunResumeStatus" in query:
            return {"model": {"id": "p", "name": "p", "bucket": self._earlier_run(variables)}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.url}/up"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "b", "uploadHeaders": [], "files": files}}
        if "viewer" in query:
            viewer = {"id": "u", "entity": "team", "username": "user", "flags": "{}"}
            return {"viewer": {**viewer, "teams": {"edges": []}}}
        return {}

    def _earlier_run(self, variables: dict[str, Any]) -> dict[str, Any] | None:
        if not any(upsert.get("name") == variables["name"] for upsert in self.upserts):
            return None
        return {
            "id": "b",
            "name": variables["name"],
            "config": "{}",
            "summaryMetrics": "{}",
            "wandbConfig": '{"t": 1}',
            "historyLineCount": len(self.history),
            "eventsLineCount": 0,
            "logLineCount": 0,
            "historyTail": json.dumps([json.dumps(row) for row in self.history[-1:]]),
            "eventsTail": "[]",
        }


class _Handler(BaseHTTPRequestHandler):
    def respond(self) -> None:
        stand_in = self.server.stand_in
        stand_in.requests += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        down = stand_in.down
        content = b"" if down else json.dumps(stand_in.answer(self.path, body)).encode()
        self.send_response(503 if down else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = respond

    def log_message(self, *_: object) -> None:
        pass
