"""Many recordings through one kind of pipeline, on all allowed cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextvars import copy_context
from dataclasses import replace
from typing import Any

import numpy as np

from spikeport.core.progress import task
from spikeport.events.recording import Recording
from spikeport.sim.monitor import PICTURED_RECORDINGS, pictured
from spikeport.sim.pipeline import Pipeline
from spikeport.sim.result import RecordingResult


def run_each(
    make_pipeline: Callable[[], Pipeline], recordings: Sequence[Recording], spread: Callable[..., Iterator[Any]]
) -> Iterator[RecordingResult]:
    """The results in order. `spread` is a `map`, and each of its threads or processes has a pipeline."""
    mine, abandoned = threading.local(), threading.Event()

    def run_one(number: int) -> RecordingResult:
        recording = recordings[number]

        def chunks() -> Iterator[np.ndarray]:
            for chunk in recording.chunks():
                # Ctrl-C reaches only the main thread, and must not wait for another's hours of events.
                if abandoned.is_set():
                    raise CancelledError
                yield chunk

        if not hasattr(mine, "pipeline"):
            mine.pipeline = make_pipeline()
        context = copy_context()
        context.run(pictured.set, number < PICTURED_RECORDINGS)
        return context.run(mine.pipeline, replace(recording, chunks=chunks))

    several, numbers = len(recordings) > 1, range(len(recordings))
    try:
        with task("Running", len(recordings) if several else None) as advance:
            for result in (spread if several else map)(run_one, numbers):
                advance(1)
                yield result
    finally:
        abandoned.set()
