"""Every call to wandb that records a run. Only the worker process imports this module."""

import os
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import wandb
from wandb.proto import wandb_internal_pb2
from wandb.sdk.lib import wbauth

from launcher.tracking import wandb_pictures
from launcher.tracking.charts import PROGRESS
from launcher.tracking.wandb_process import Answer

PING_SECONDS = 3.0
INIT_SECONDS = 20.0
# Uploads that have been failing for this long are an outage. A single retry is routine.
OUTAGE_SECONDS = 3.0
FLUSH_SECONDS = 0.5


class Recorder:
    """Records one run after another."""

    _run: wandb.Run

    def __init__(self) -> None:
        self._next_step = 0
        self._failing_since: float | None = None

    def open(self, folder: Path, mode: str, identity: dict[str, Any]) -> Answer:
        os.environ["WANDB_DATA_DIR"] = os.environ["WANDB_CACHE_DIR"] = str(folder / "wandb")
        (folder / "wandb").mkdir(parents=True, exist_ok=True)
        online, trouble = _can_go_online(mode)
        # Under `wandb agent`, wandb replaces the id, project and entity with the agent's.
        self._run = wandb.init(
            **identity,
            dir=folder,
            mode="online" if online else "offline",
            # Offline too: without it, syncing a later part of a run overwrites the earlier rows.
            resume="allow",
            settings=wandb.Settings(
                silent=True,
                console="off",
                symlink=False,
                init_timeout=INIT_SECONDS,
                # These would describe this worker, not the job. summary.json has the versions.
                x_disable_meta=True,
                x_save_requirements=False,
                disable_git=True,
                save_code=False,
                x_stats_pid=os.getppid(),
                # Nothing listens on port 0. By default wandb may query a cloud's metadata address.
                x_stats_coreweave_metadata_base_url="http://127.0.0.1:0",
                x_transaction_log_flush_interval=FLUSH_SECONDS,
            ),
        )
        self._run.define_metric(PROGRESS)
        self._run.define_metric("*", step_metric=PROGRESS)
        self._next_step = 0
        self._failing_since = None
        return Answer(trouble=trouble, url=self._run.url if online else None)

    def record(self, batch: list[tuple[str, Any]]) -> Answer:
        omissions = []
        for kind, content in batch:
            if kind == "row":
                self._log(content)
                continue
            try:
                if kind == "snapshot":
                    self._log(_media(content))
                else:
                    self._log_checkpoint(*content)
            except Exception as error:
                omissions.append(f"the {kind}: {error}")
        return Answer(trouble=self._outage(), omissions=omissions)

    def finish(self, exit_code: int, seconds: float) -> Answer:
        """End the run. Wait for a slow server for `seconds`, but not for a failing one."""
        run, give_up_at = self._run, time.monotonic() + seconds
        folder = Path(run.settings.sync_dir)
        finishing = threading.Thread(target=run.finish, args=(exit_code,), daemon=True)
        finishing.start()
        trouble = None
        while not trouble:
            # Long enough for the last records to reach the disk, should the wait end here.
            finishing.join(2 * FLUSH_SECONDS)
            if not finishing.is_alive():
                break
            trouble = "no answer in time" if time.monotonic() > give_up_at else self._outage()
        # A resumed run has a folder for each start. wandb skips those it has synced before.
        to_sync = sorted(map(str, folder.parent.glob("offline-run-*")))
        if trouble and str(folder) not in to_sync:
            to_sync = ["--no-skip-online", *to_sync, str(folder)]
        return Answer(trouble=trouble, sync_arguments=to_sync, reusable=not trouble)

    def shut_down(self) -> None:
        """Stop wandb's service. A run that is still open has lost its job, and has failed."""
        wandb.teardown(exit_code=1)

    def _log(self, values: dict[str, Any]) -> None:
        # Offline, wandb's own count restarts on resume, and the parts would collide when synced.
        # Online, this step also makes it skip the rows that a resumed run repeats.
        step = max(self._next_step, int(values.get(PROGRESS) or 0))
        self._run.log(values, step=step, commit=True)
        self._next_step = step + 1

    def _log_checkpoint(self, held: Path, name: str) -> None:
        artifact = wandb.Artifact(f"checkpoint-{self._run.id}", type="model")
        artifact.add_file(str(held), name=name, skip_cache=True)
        self._run.log_artifact(artifact)
        held.unlink()

    def _outage(self) -> str | None:
        """Return the server's error if uploads keep failing.

        wandb goes on writing to disk and retrying, so the run recovers if the server does.
        """
        error = None if self._run.settings.mode == "offline" else _upload_error(self._run)
        if error is None:
            self._failing_since = None
            return None
        self._failing_since = self._failing_since or time.monotonic()
        return error if time.monotonic() - self._failing_since > OUTAGE_SECONDS else None


def _upload_error(run: Any) -> str | None:
    """Ask what wandb's own spinner asks. The request is not public, so its failure is no error."""
    records: Any = wandb_internal_pb2
    try:
        request = records.Request(operations=records.OperationStatsRequest())
        result = run._interface._deliver(records.Record(request=request)).wait_or(timeout=1)
        operations = result.response.operations_response.operation_stats.operations
        return next((each.error_status for each in operations if each.error_status), None)
    except Exception:
        return None


def _can_go_online(mode: str) -> tuple[bool, str | None]:
    """Return whether to go online and, if that is against the user's wish, why not."""
    if mode in ("offline", "dryrun"):
        return False, None
    settings = wandb.setup().settings
    # `wandb offline` leaves its choice in a settings file.
    if mode == "auto" and settings.mode != "online":
        return False, None
    server = settings.base_url
    if not (
        settings.api_key or settings.identity_token_file or wbauth.read_netrc_auth(host=server)
    ):
        return False, None if mode == "auto" else "no API key: run `wandb login`"
    trouble = _ping(server)
    return trouble is None, trouble


def _ping(server: str) -> str | None:
    """Find an outage at once, where `wandb.init` would retry for half a minute."""
    try:
        urllib.request.urlopen(f"{server}/graphql", timeout=PING_SECONDS).close()
    except urllib.error.HTTPError as error:
        return f"{server} answers {error.code}" if error.code >= 500 else None
    except OSError as error:
        reason = getattr(error, "reason", error)
        # wandb may trust a certificate that Python does not, and the server did answer.
        return None if isinstance(reason, ssl.SSLError) else f"{server}: {reason}"
    return None


def _media(snapshot: Mapping[str, Any]) -> dict[str, Any]:
    media: dict[str, Any] = {
        name: wandb.Image(picture) for name, picture in wandb_pictures.draw(snapshot).items()
    }
    if best := snapshot.get("best"):
        rows = [[str(sample["object"]), sample["reward"]] for sample in best]
        media["samples/best"] = wandb.Table(columns=["object", "reward"], data=rows)
    return media
