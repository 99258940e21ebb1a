"""What `info` says of a recording, and of a folder of them."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from spikeport.core.errors import spelled
from spikeport.core.processes import forked_map
from spikeport.core.progress import track
from spikeport.core.record import Record
from spikeport.core.units import MAX_SIDE, Size, format_duration
from spikeport.events.census import Watch, take_census
from spikeport.events.datasets.dataset import list_source, open_entries
from spikeport.events.datasets.folders import Listing
from spikeport.events.opening import ReadOptions, open_source, open_together, parse_options
from spikeport.events.outside import counting_outside
from spikeport.events.readers.arrays import assumed_of, is_table
from spikeport.events.recording import Recording, SizeSource

_SHOWN_FILES = 30
_SIZE_SOURCES = {
    "header": "from the header",
    "camera": "that of the camera which the header names",
    "option": "as given",
    "inferred": "inferred from the events; give --sensor if that is wrong",
    "dataset": "the data set's",
}


class LabelInfo(Record):
    label: str
    spans: int
    duration_us: int


class RecordingInfo(Record):
    """One recording, after any `start`, `duration`, `crop` and `downsample`."""

    kind: Literal["recording"] = "recording"
    name: str
    format: str
    events: int
    on: int
    off: int
    t_first: int | None
    """In microseconds, on the recording's own clock. None with no events."""
    t_last: int | None
    duration_us: int
    width: int | None
    """None if the size is not stated and there are no events to infer it from."""
    height: int | None
    size_source: SizeSource | None
    geometry: str
    unordered: int
    """How many events are stamped earlier than the one before them in the file. They are sorted when read."""
    outside: int = 0
    """How many more events lie outside the sensor. Other commands drop a few, and refuse a file with many."""
    assumed: str | None = None
    """What was taken for granted where the file does not say, such as the unit of its times."""
    labels: tuple[LabelInfo, ...] | None
    """What its label file holds. None with no such file."""

    def summary(self) -> dict[str, Any]:
        size = _sensor(self.width, self.height, self.size_source, self.geometry)
        view: dict[str, Any] = {"recording": self.name, "format": self.format, "sensor": size}
        view["events"] = f"{self.events:,} ({self.on:,} ON, {self.off:,} OFF)"
        if self.events:
            view["duration"] = f"{format_duration(self.duration_us)}, from {self.t_first}us to {self.t_last}us"
        if self.duration_us:
            view["rate"] = f"{self.events / self.duration_us * 1e6:,.0f} events a second"
        if self.unordered:
            view["out of order"] = f"{self.unordered:,} of the events; they are sorted when read"
        if self.outside:
            view["outside"] = f"{self.outside:,} more, outside the sensor"
        if self.assumed:
            view["assumed"] = self.assumed
        view["labels"] = [
            {"label": row.label, "spans": row.spans, "duration": format_duration(row.duration_us)}
            for row in self.labels or ()
        ]
        return view


class FileInfo(Record):
    name: str
    split: str | None
    label: str | None
    events: int
    on: int
    outside: int = 0
    duration_us: int
    width: int
    height: int
    spans: int | None


class FolderInfo(Record):
    """Many recordings, and their totals."""

    kind: Literal["folder"] = "folder"
    name: str
    dataset: str | None
    """The published data set that this is, if it is one."""
    presets: dict[str, Any]
    recordings: int
    events: int
    on: int
    outside: int = 0
    duration_us: int
    width: int | None
    """None if the recordings differ in size."""
    height: int | None
    size_source: SizeSource | None
    geometry: str
    classes: dict[str, int]
    """How many recordings have each label, by their folder or in their label file."""
    splits: dict[str, int]
    files: tuple[FileInfo, ...]

    def summary(self) -> dict[str, Any]:
        size = _sensor(self.width, self.height, self.size_source, self.geometry) if self.width else "of several sizes"
        view: dict[str, Any] = {
            "folder": self.name,
            "data set": self.dataset,
            "presets": self.presets,
            "recordings": self.recordings,
            "splits": self.splits,
            "classes": ", ".join(f"{label} ({count})" for label, count in self.classes.items()) or None,
            "sensor": size,
            "events": f"{self.events:,} ({self.on:,} ON, {self.events - self.on:,} OFF)",
            "outside": f"{self.outside:,} more, outside the sensor" if self.outside else None,
            "duration": format_duration(self.duration_us, 3),
        }
        if self.recordings <= _SHOWN_FILES:
            view["files"] = [
                {
                    "name": row.name.removeprefix(self.name + os.sep),
                    "sensor": f"{row.width}x{row.height}",
                    "events": row.events,
                    "duration": format_duration(row.duration_us),
                }
                for row in self.files
            ]
        return {key: value for key, value in view.items() if value is not None}


@counting_outside()
def describe_events(source: Any, reading: ReadOptions) -> RecordingInfo | FolderInfo:
    listing = list_source(source, parse_options(reading)[0])
    first = listing.entries[0].source
    if first is source or (isinstance(source, str | os.PathLike) and isinstance(first, Path) and first == Path(source)):
        return _describe_recording(source, reading)
    return _describe_folder(listing, reading, isinstance(source, str | os.PathLike))


def _describe_recording(source: Any, reading: ReadOptions) -> RecordingInfo:
    hints, window = parse_options(reading)
    watch = None if isinstance(source, Recording) else Watch(open_source(source, hints), hints.sensor is not None)
    # If nothing else depends on the size, the pass that counts the events also infers it.
    later = not (window or reading.get("crop") or reading.get("downsample"))
    largest = Size(MAX_SIDE, MAX_SIDE) if later else None
    (recording,) = open_together([watch.source if watch else source], reading, known_size=largest)
    census = take_census(recording)
    assumed = assumed_of(source, hints) if is_table(source) else watch and watch.assumed
    size: Size | None = recording.size
    size_source: SizeSource | None = recording.size_source
    if watch and size_source == "dataset":
        size, size_source = (watch.extent, "inferred") if census.events else (None, None)
    return RecordingInfo(
        name=recording.name,
        format=watch.source.format if watch else "Recording",
        **census._asdict(),
        off=census.events - census.on,
        duration_us=census.duration_us,
        width=size.width if size else None,
        height=size.height if size else None,
        size_source=size_source,
        geometry=str(recording.geometry),
        unordered=watch.steps_back if watch else 0,
        assumed=spelled(assumed.sentence(census.duration_us, not window)) if assumed else None,
        labels=_labels(recording),
    )


def _labels(recording: Recording) -> tuple[LabelInfo, ...] | None:
    if recording.spans is None:
        return None
    counts = Counter(span.label for span in recording.spans)
    durations: Counter[str] = Counter()
    for start, stop, label in recording.spans:
        durations[label] += stop - start
    return tuple(LabelInfo(label=label, spans=counts[label], duration_us=durations[label]) for label in sorted(counts))


def _describe_folder(listing: Listing, reading: ReadOptions, is_folder: bool) -> FolderInfo:
    recordings = open_entries(listing, reading)
    censuses = track(forked_map(take_census, recordings, is_folder), "Counting events", len(recordings))
    has_splits = any(entry.split != "train" for entry in listing.entries)
    files = tuple(
        FileInfo(
            name=recording.name,
            split=entry.split if has_splits else None,
            label=recording.label,
            events=census.events,
            on=census.on,
            outside=census.outside,
            duration_us=census.duration_us,
            width=recording.size.width,
            height=recording.size.height,
            spans=None if recording.spans is None else len(recording.spans),
        )
        for entry, recording, census in zip(listing.entries, recordings, censuses, strict=True)
    )
    labels = ({span.label for span in each.spans or ()} or {each.label or ""} for each in recordings)
    first = recordings[0]
    same = all(recording.size == first.size for recording in recordings)
    return FolderInfo(
        name=listing.name,
        dataset=listing.title,
        presets=listing.presets,
        recordings=len(files),
        events=sum(row.events for row in files),
        on=sum(row.on for row in files),
        outside=sum(row.outside for row in files),
        duration_us=sum(row.duration_us for row in files),
        width=first.size.width if same else None,
        height=first.size.height if same else None,
        size_source=first.size_source if same else None,
        geometry=str(first.geometry),
        classes=dict(sorted(Counter(label for each in labels for label in each if label).items())),
        splits=Counter(row.split for row in files if row.split),
        files=files,
    )


def _sensor(width: int | None, height: int | None, source: str | None, geometry: str) -> str:
    if width is None:
        return "not stated; give --sensor"
    return f"{width}x{height}, " + (
        f"after {geometry}" if geometry != "none" else _SIZE_SOURCES.get(source or "", "its own")
    )
