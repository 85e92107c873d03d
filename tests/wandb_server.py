"""As much of a W&B server as its client needs to log, resume and sync a run. It listens on loopback."""

import gzip
import json
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HISTORY, SUMMARY = "wandb-history.jsonl", "wandb-summary.json"


class WandbServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault = None  # or "silent" or "refusing"
        self.runs = defaultdict(dict)  # id → what was said of the run
        self.lines = defaultdict(dict)  # id → offset → row of the history, as a server stores them
        self.received = defaultdict(list)  # id → every row, as often as it was sent

    def epochs(self, run):
        return [row.get("epoch") for _, row in sorted(self.lines[run].items())]

    def stream(self, run, body):
        if history := body.get("files", {}).get(HISTORY):
            for offset, line in enumerate(history["content"], history["offset"]):
                self.lines[run][offset] = json.loads(line)
                self.received[run].append(json.loads(line))
        if summary := body.get("files", {}).get(SUMMARY):
            self.runs[run]["summary"] = json.loads(summary["content"][-1])
        if body.get("complete"):
            self.runs[run]["exitcode"] = body["exitcode"]
        return {}

    def answer(self, query, variables):
        name = variables.get("name") or variables.get("id")
        project = {"id": "p", "name": "openwater", "entity": {"id": "e", "name": "crew"}}
        if "upsertBucket" in query:
            self.runs[name] |= {key: value for key, value in variables.items() if value is not None}
            bucket = {"id": name, "name": name, "displayName": name, "project": project}
            return {"upsertBucket": {"bucket": bucket | {"historyLineCount": len(self.lines[name])}}}
        if "RunResumeStatus" in query:
            return {"model": project | {"bucket": self._resumed(name) if name in self.runs else None}}
        if "createRunFiles" in query:
            files = [{"name": file, "uploadUrl": f"{self.url}/upload"} for file in variables["files"]]
            return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
        viewer = {"id": "u", "entity": "crew", "username": "crew", "flags": "{}", "teams": {"edges": []}}
        return {"viewer": viewer, "serverInfo": {"features": []}}

    def _resumed(self, run):
        rows = [json.dumps(row) for _, row in sorted(self.lines[run].items())]
        counts = {"historyLineCount": len(rows), "eventsLineCount": 0, "logLineCount": 0}
        tails = {"historyTail": json.dumps(rows[-1:]), "eventsTail": "[]"}
        state = {"config": "{}", "summaryMetrics": "{}", "wandbConfig": '{"t": 1}', "tags": []}
        return {"id": run, "name": run} | counts | tails | state


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.server.fault:
            if self.server.fault == "refusing":
                self.send_error(403)
            return
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        reply = {}
        if self.path.endswith("file_stream"):
            reply = self.server.stream(self.path.split("/")[-2], json.loads(body))
        elif self.path.endswith("graphql"):
            request = json.loads(body)
            reply = {"data": self.server.answer(request["query"], request.get("variables") or {})}
        content = json.dumps(reply).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with WandbServer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
