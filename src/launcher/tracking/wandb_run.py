"""One job's wandb run, as training sees it: calls that never raise, prompt or wait.

The calls only queue. A thread hands the queue, a batch at a time, to wandb in a worker process.
"""

import contextlib
import hashlib
import logging
import math
import os
import re
import shlex
import shutil
import threading
import time
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from launcher.tracking.wandb_process import WorkerError, WorkerProcess

logger = logging.getLogger(__name__)

BATCH_SECONDS = 0.5
BATCH_ITEMS = 500
# How long wandb may leave a request unanswered before the run goes on offline without it.
ANSWER_SECONDS = 60.0
# How long `close` may take. A job that failed or was told to stop has no time to spare.
PATIENCE_SECONDS = {"finished": 60.0, "stopped": 10.0, "failed": 10.0}
# The part of that patience which is kept for ending the run.
FINISH_SECONDS = 4.0
# 255 is what wandb itself records for an interrupted run.
EXIT_CODES = {"finished": 0, "stopped": 255, "failed": 1}


class WandbRun:
    """`mode` is auto, online, offline or disabled. `run_id` stays the same across resumes."""

    def __init__(
        self,
        *,
        folder: Path,
        run_id: str,
        name: str,
        group: str | None,
        job_type: str,
        config: Mapping[str, Any],
        mode: str,
        project: str,
        entity: str | None,
        tags: Sequence[str],
    ) -> None:
        if mode == "auto":
            mode = os.environ.get("WANDB_MODE") or mode
        self._folder = folder.absolute()
        self._mode = mode
        self._identity = {
            "id": _shorten(re.sub(r"[^\w.-]", "-", run_id, flags=re.ASCII), 64),
            "name": _shorten(name, 128),
            "group": _shorten(group or "", 128),
            "job_type": _shorten(job_type, 64),
            "project": _shorten(re.sub(r"[/\\#?%:]", "-", project), 128),
            "entity": entity,
            "tags": [safe for tag in tags if (safe := _shorten(tag, 64))],
            "config": dict(config),
        }
        self._queue: deque[tuple[str, Any]] = deque()
        self._closing = threading.Event()
        self._exit_code = 0
        self._close_by = self._fall_back_by = math.inf
        self._fell_back = self._warned = False
        self._worker: WorkerProcess | None = None
        self._thread = threading.Thread(target=self._serve, name="wandb", daemon=True)
        self._accepting = mode != "disabled"
        if self._accepting:
            self._thread.start()

    def log(self, row: Mapping[str, float]) -> None:
        if self._accepting:
            self._queue.append(("row", dict(row)))

    def log_snapshot(self, snapshot: Mapping[str, Any]) -> None:
        if self._accepting:
            self._queue.append(("snapshot", dict(snapshot)))

    def log_checkpoint(self, path: Path) -> None:
        if not self._accepting:
            return
        # A second name keeps the content alive if the file is pruned before wandb reads it.
        held = self._folder / "wandb" / f".{uuid.uuid4().hex}.tmp"
        try:
            held.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path, held)
            except OSError:
                shutil.copyfile(path, held)
        except OSError as error:
            logger.warning("wandb does not get the checkpoint %s: %s.", path, error.strerror)
        else:
            self._queue.append(("checkpoint", (held, path.name)))

    def close(self, status: str) -> None:
        """End the run as finished, stopped or failed, within that status's patience."""
        if not self._accepting:
            return
        self._accepting = False
        status = status if status in EXIT_CODES else "failed"
        now, patience = time.monotonic(), PATIENCE_SECONDS[status]
        self._exit_code = EXIT_CODES[status]
        self._close_by = now + patience
        # Leave half of the time for writing the run offline.
        self._fall_back_by = now + patience / 2
        self._closing.set()
        self._thread.join(patience + 1)
        if self._thread.is_alive() and (worker := self._worker):
            worker.kill()

    def _serve(self) -> None:
        try:
            self._open()
            while not self._closing.wait(BATCH_SECONDS):
                self._send_queue()
            self._send_queue()
            self._finish()
        except Exception as error:
            self._accepting = False
            self._queue.clear()
            if self._worker:
                self._worker.kill()
            logger.warning("wandb has stopped recording: %s. metrics.jsonl has every row.", error)
        with contextlib.suppress(OSError):
            for held in (self._folder / "wandb").glob(".*.tmp"):
                held.unlink()

    def _open(self) -> None:
        self._worker = WorkerProcess.acquire()
        try:
            self._call("open", self._folder, self._mode, self._identity)
        except WorkerError as error:
            self._fall_back(error)

    def _send_queue(self) -> None:
        while True:
            if time.monotonic() > self._close_by - FINISH_SECONDS:
                self._drop_backlog()
            # An empty batch is sent too: its answer is how an outage gets noticed.
            batch = [self._queue.popleft() for _ in range(min(len(self._queue), BATCH_ITEMS))]
            try:
                self._call("record", batch)
            except WorkerError as error:
                self._fall_back(error)
                self._call("record", batch)
            if len(batch) < BATCH_ITEMS:
                return

    def _drop_backlog(self) -> None:
        """Keep the latest batch only, so that the run still ends on its final values."""
        if (excess := len(self._queue) - BATCH_ITEMS) > 0:
            for _ in range(excess):
                self._queue.popleft()
            logger.warning(
                "wandb fell behind and lacks %d rows, which metrics.jsonl has. Raise log.every.",
                excess,
            )

    def _finish(self) -> None:
        assert self._worker
        seconds = self._close_by - time.monotonic() - 1
        ending = self._worker.call("finish", self._exit_code, seconds, expired=self._out_of_time)
        self._warn_once(ending.trouble)
        if ending.reusable:
            self._worker.release()
        else:
            self._worker.kill()
        self._worker = None
        if ending.sync_arguments:
            command = shlex.join(["wandb", "sync", *ending.sync_arguments])
            logger.info("To upload this run to wandb: %s", command)

    def _fall_back(self, error: WorkerError) -> None:
        """Go on offline in a new worker, since the old one may be stuck anywhere."""
        if self._fell_back or self._out_of_time():
            raise error
        assert self._worker
        self._fell_back = True
        self._worker.kill()
        self._worker = WorkerProcess.acquire()
        self._call("open", self._folder, "offline", self._identity)
        self._warn_once(str(error))

    def _call(self, method: str, *arguments: Any) -> None:
        assert self._worker
        answer_by = time.monotonic() + ANSWER_SECONDS
        # Only opening waits on the server, so only there can a fall-back save time.
        may_hang = method == "open" and self._mode != "offline" and not self._fell_back

        def expired() -> bool:
            closing_limit = self._fall_back_by if may_hang else self._close_by
            return time.monotonic() > min(answer_by, closing_limit)

        progress = self._worker.call(method, *arguments, expired=expired)
        self._warn_once(progress.trouble)
        if progress.url:
            logger.info("wandb: %s", progress.url)
        for omission in progress.omissions:
            logger.warning("wandb does not get %s.", omission)

    def _out_of_time(self) -> bool:
        return time.monotonic() > self._close_by

    def _warn_once(self, trouble: str | None) -> None:
        if trouble and not self._warned:
            self._warned = True
            logger.warning("wandb is unavailable (%s). The run is recorded offline.", trouble)


def _shorten(text: str, limit: int) -> str | None:
    """Fit `text` to one of wandb's limits, keeping different texts different."""
    encoded = text.strip().encode(errors="replace")
    text = encoded.decode()
    if len(text) > limit:
        return f"{text[: limit - 9]}-{hashlib.sha256(encoded).hexdigest()[:8]}"
    return text or None
