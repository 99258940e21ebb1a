"""Other libraries' readers, used directly. Each check is the number of events."""

import importlib
from pathlib import Path

import numpy as np


def faery(path, **_):
    library = importlib.import_module("faery")
    return lambda: sum(map(len, library.events_stream_from_file(path)))


def write_with_faery(events, folder):
    library = importlib.import_module("faery")
    packets = np.array_split(events.view(library.EVENTS_DTYPE), 100)
    for name, version in (("long2.raw", "evt2"), ("long3.raw", "evt3"), ("long.aedat4", None)):
        library.file_encoder.events_to_file(packets, folder / name, (640, 480), version=version, zero_t0=False)


def evutils(path, sensor):
    reader = importlib.import_module("evutils.io").EventReader

    def job():
        with reader(path) as file:
            return len(file.read_all())

    return job


def evio(path, sensor):
    library = importlib.import_module("evio")
    return lambda: len(library.read(path))


def h5py(path, sensor):
    library = importlib.import_module("h5py")

    def job():
        with library.File(path) as file:
            return min(len(file["events"][column][()]) for column in "txyp")

    return job


def h5py_to_events(path, sensor):
    """The same columns, put into one array of events."""
    library = importlib.import_module("h5py")

    def job():
        with library.File(path) as file:
            columns = {name: file["events"][name] for name in "txyp"}
            events = np.empty(len(columns["t"]), [(name, column.dtype) for name, column in columns.items()])
            for name, column in columns.items():
                events[name] = column[()]
            return len(events)

    return job


def numpy_load(path, sensor):
    return lambda: len(np.load(path))


def numpy_loadtxt(path, sensor):
    return lambda: len(np.loadtxt(path))


def rosbags(path, sensor):
    """The events as rosbags gives them, a Python object each."""
    reader = importlib.import_module("rosbags.highlevel").AnyReader

    def job():
        with reader([Path(path)]) as bag:
            return sum(len(bag.deserialize(data, each.msgtype).events) for each, _, data in bag.messages())

    return job


def rosbags_and_faery(path, sensor):
    """The packets' EVT 3 words, put into a file for faery, since their makers' decoder has no wheel."""
    reader, library = importlib.import_module("rosbags.highlevel").AnyReader, importlib.import_module("faery")
    words = Path(path).with_suffix(".raw")

    def job():
        with reader([Path(path)]) as bag, words.open("wb") as file:
            file.write(b"% evt 3.0\n% end\n")
            file.writelines(bag.deserialize(data, each.msgtype).events for each, _, data in bag.messages())
        return sum(map(len, library.events_stream_from_file(words)))

    return job


def scipy_loadmat(path, sensor):
    library = importlib.import_module("scipy.io")
    return lambda: len(library.loadmat(path)["TD"]["ts"][0, 0])


def evlib(path, sensor):
    library = importlib.import_module("evlib")
    return lambda: len(library.load_events(path).collect())
