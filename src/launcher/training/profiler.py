"""`profile=true`: a torch profiler trace of a few iterations, after the first have warmed up."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import profiler

log = logging.getLogger(__name__)

_WARM_UP, _RECORDED = 3, 5


@contextmanager
def profiling(trace: Path | None) -> Iterator[Callable[[], None]]:
    """Yield what to call after each iteration. With no `trace` to write, it does nothing."""
    if trace is None:
        yield lambda: None
        return

    def save(finished: profiler.profile) -> None:
        finished.export_chrome_trace(str(trace))
        log.info(f"Wrote {trace}. Open it in Perfetto, or at chrome://tracing.")

    schedule = profiler.schedule(wait=0, warmup=_WARM_UP, active=_RECORDED, repeat=1)
    # Python's frames are recorded too: the compiled engine makes no torch call to show.
    with profiler.profile(schedule=schedule, on_trace_ready=save, with_stack=True) as recording:
        yield recording.step
