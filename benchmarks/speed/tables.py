"""Each function gives the rows of one table of docs/results/speed.md."""

import numpy as np

from benchmarks.speed import commands, inputs, latency, readers
from benchmarks.speed.harness import OURS, Contender, check_same_work, compare, measure, number
from spikeport.core.units import parse_size
from tests.readers import writers

PEERS = ".venv-peers"
SENSORS, ACTIVITIES = ("34x34", "128x128", "1280x720"), (0.001, 0.01, 0.1, 0.5)
CLIPS = {
    "gesture clip 1": {"source": "gestures/1.bs2", "sensor": "128x128"},
    "gesture clip 5": {"source": "gestures/5.bs2", "sensor": "128x128"},
}
NETWORKS = {
    "conv-LIF encoder": {"name": "encoder"},
    "PilotNet LIF": {"name": "pilotnet"},
    "NIR CNN": {"name": "cnn"},
}
TUTORIALS = {
    "subtractive: snnTorch's conv net": {"name": "snntorch_conv"},
    "graded: Sinabs' conv net": {"name": "sinabs_bptt"},
    "residual: SpikingJelly's SEW net": {"name": "spikingjelly_sew"},
}
DENSE = [
    Contender("SpikingJelly", "torch_networks:in_spikingjelly", PEERS),
    Contender("Norse", "torch_networks:in_norse", PEERS),
    Contender("snnTorch", "torch_networks:in_snntorch", PEERS),
]


def ours(function):
    return Contender(OURS, function)


def spike_tbr():
    works = CLIPS | {"1280 x 720, 0.1% active": {"source": 0.001, "sensor": "1280x720"}}
    peers = [Contender("tonic and torch", "plain:lif"), Contender("tuned numpy", "numpy_encoder:lif")]
    return compare({label: work | {"neuron": "lif"} for label, work in works.items()}, ours("ours:encode"), peers)


def default_encoder():
    peers = [
        Contender("the same in torch", "plain:default_encoder"),
        Contender("tonic's Denoise", "plain:denoise", tolerance=None),
        Contender("dv-processing's filter", "dv_filter:denoise", PEERS, tolerance=None),
    ]
    return compare(CLIPS, ours("ours:encode"), peers)


def sparse():
    sensors, neurons = ("128x128", "640x480", "1280x720"), ("lif", "surround")
    jobs = [
        ({"source": 20 / parse_size(sensor).pixels, "sensor": sensor, "neuron": neuron}, 1)
        for sensor in sensors
        for neuron in neurons
    ]
    timings = iter(measure(ours("ours:encode"), jobs))
    return [{"sensor": sensor} | {f"`{neuron}`, ms": str(next(timings)) for neuron in neurons} for sensor in sensors]


def networks():
    inputs.store_networks()
    # SLAYER has no periodic reset, which PilotNet uses.
    slayer = Contender("SLAYER", "slayer_networks:in_slayer", tolerance=0.05)
    return compare(NETWORKS, ours("ours:network"), [*DENSE, slayer])


def lava():
    inputs.store_networks()
    lengths = zip(NETWORKS.items(), (8, 16, 300), strict=True)
    works = {f"{label}, {ticks} ticks": work | {"ticks": ticks} for (label, work), ticks in lengths}
    return compare(works, ours("ours:network"), [Contender("Lava", "ours:network_on_lava", tolerance=0)], threads=(2,))


def simulators():
    peers = [
        Contender("thrindex", "simulators:in_thrindex", PEERS),
        Contender("SANA-FE", "simulators:in_sana_fe", PEERS),
    ]
    return compare({"784-512 dense, 10% active": {"name": "dense", "activity": 0.1}}, ours("ours:network"), peers)


def frameworks():
    peer = Contender("its framework", "frameworks:in_its_framework", PEERS, tolerance=None)
    return compare(TUTORIALS, ours("frameworks:on_fast"), [peer])


def frameworks_on_lava():
    peer = Contender("Lava", "frameworks:one_on_lava", tolerance=0)
    return compare(TUTORIALS, ours("frameworks:one_on_fast"), [peer], threads=(2,))


def speck():
    peer = Contender("Sinabs", "speck:in_sinabs", tolerance=0.05)
    return compare({"NIR CNN, 40 recordings": {}}, ours("speck:event_by_event"), [peer])


def activity():
    works = {f"2-16-32 convs, {sensor}": {"name": "random", "sensor": sensor} for sensor in SENSORS}
    works |= {"64-64 conv, 32x32": {"name": "wide"}, "784-512 dense": {"name": "dense"}}
    jobs = [(work | {"activity": share}, 2) for work in works.values() for share in ACTIVITIES]
    mine, leads = measure(ours("ours:network"), jobs), []
    for peer in DENSE:
        pairs = list(zip(measure(peer, jobs), mine, strict=True))
        for job, pair in zip(jobs, pairs, strict=True):
            check_same_work(peer, job, *pair)
        leads.append([theirs.median / base.median for theirs, base in pairs])
    leads = np.min(leads, axis=0).reshape(len(works), -1)
    return [
        {"network": label}
        | {f"{share:.1%} active": f"{number(lead, 2)}x" for share, lead in zip(ACTIVITIES, row, strict=True)}
        for label, row in zip(works, leads, strict=True)
    ]


def pipelines():
    inputs.store_models()
    rows = []
    for label, name, source in (
        ("N-MNIST, 200 files", "recognise", "nmnist/test"),
        ("7 gesture clips, no gate", "predict", "gestures"),
    ):
        rows += compare(
            {label: {"source": source}}, ours(f"ours:{name}"), [Contender("torch and Norse", f"plain:{name}")]
        )
    return rows


def training():
    inputs.store_models()
    rows = []
    for label, name, work in (
        ("I3D, 50 steps", "classifier", {"epochs": 10}),
        ("predictor, 12 steps", "predictor", {}),
    ):
        rows += compare({label: work}, ours(f"training:{name}"), [Contender("a Norse loop", f"training:plain_{name}")])
    peer = Contender("SpikingJelly", "training:plain_spiking", tolerance=0.06)
    rows += compare({"spiking classifier, 17 steps": {"epochs": 3}}, ours("training:spiking"), [peer])
    works = {f"`finetune`, {label.partition(': ')[2]}": work for label, work in TUTORIALS.items()}
    rows += compare(
        works, ours("frameworks:finetune"), [Contender("its framework", "frameworks:train_in_its_framework")]
    )
    return rows


def reading():
    street = inputs.events("formats/evt2_gen3.raw", "640x480")
    long = np.tile(street, 8)
    long["t"] += np.repeat(np.arange(8), len(street)) * 100_000
    np.save(inputs.WORK / "long.npy", long)
    writers.hdf5(inputs.WORK / "long.h5", long)
    (inputs.WORK / "long.dat").write_bytes(writers.dat(long, (640, 480)))
    from_zero = long.copy()
    from_zero["t"] -= long["t"][0]
    readers.write_with_faery(from_zero, inputs.WORK)
    formats, faery = inputs.DATA / "formats", Contender("faery", "readers:faery")
    by_peer = {
        faery: {
            "EVT2": (formats / "evt2_gen3.raw", "640x480"),
            "EVT3": (formats / "evt3_gen41.raw", "1280x720"),
            "AEDAT 4": (formats / "davis346_noisy.aedat4", None),
            "EVT2, 4 million events": (inputs.WORK / "long2.raw", None),
            "EVT3, 4 million events": (inputs.WORK / "long3.raw", None),
            "AEDAT 4, 4 million events": (inputs.WORK / "long.aedat4", None),
            "Event Stream": (formats / "dvs.es", None),
        },
        Contender("evutils", "readers:evutils", PEERS): {
            "DAT": (inputs.WORK / "long.dat", None),
            "AEDAT 2": (formats / "aedat2_davis240c.aedat", None),
        },
        Contender("evio", "readers:evio", PEERS): {"N-MNIST": (formats / "ncaltech101_faces_easy.bin", "240x180")},
        Contender("h5py", "readers:h5py"): {"HDF5": (inputs.WORK / "long.h5", "640x480")},
        Contender("h5py, into one array", "readers:h5py_to_events"): {
            "HDF5, as events": (inputs.WORK / "long.h5", "640x480")
        },
        Contender("`numpy.load`", "readers:numpy_load"): {"`.npy`": (inputs.WORK / "long.npy", "640x480")},
        Contender("`numpy.loadtxt`", "readers:numpy_loadtxt"): {"text": (formats / "rpg_slider_depth.txt", "240x180")},
    }
    first = {
        f"{label}, in the first 8 MiB": {"path": str(formats / name), "sensor": sensor, "first": True}
        for label, name, sensor in (("EVT2", "evt2_gen3.raw", "640x480"), ("EVT3", "evt3_gen41.raw", "1280x720"))
    }
    return compare(first, ours("ours:read"), [faery], threads=(1,)) + _beside(by_peer)


def containers():
    street, work = inputs.events("formats/evt2_gen3.raw", "640x480"), inputs.WORK
    street["t"] -= street["t"][0]
    vga, wide = (640, 480), inputs.events("formats/evt3_gen41.raw", "1280x720")
    files = {
        Contender("rosbags", "readers:rosbags"): {
            "ROS 1, dvs_msgs": writers.bag(work / "dvs.bag", street[:100_000], "dvs_msgs", vga, 5000),
            "ROS 2, dvs_msgs": writers.bag(work / "dvs_mcap", street[:100_000], "dvs_msgs", vga, 5000),
        },
        Contender("rosbags and faery", "readers:rosbags_and_faery"): {
            "ROS 1, evt3": writers.bag(work / "evt3.bag", street, "evt3", vga, 5000)
        },
        Contender("SciPy", "readers:scipy_loadmat"): {"MATLAB": writers.matlab(work / "street.mat", street)},
        Contender("evlib", "readers:evlib", PEERS): {
            "Prophesee HDF5": writers.prophesee_hdf5(work / "street.hdf5", wide[:60_000], (1280, 720), 2**14),
        },
        Contender("evutils", "readers:evutils", PEERS): {
            "EVT 2.1": writers.write(work / "wide.raw", writers.evt21(street, vga, legacy=True))
        },
    }
    return _beside({peer: {label: (path, "640x480") for label, path in paths.items()} for peer, paths in files.items()})


def _beside(by_peer):
    rows = []
    for peer, files in by_peer.items():
        works = {label: {"path": str(path), "sensor": sensor} for label, (path, sensor) in files.items()}
        rows += compare(works, ours("ours:read"), [peer], threads=(1,))
    return rows


def start_up():
    works = {f"`{command}`": {"command": command} for command in ("info", "encode", "run")}
    peer = Contender("`import torch`", "commands:import_torch")
    return compare(works, ours("commands:on_a_small_file"), [peer], threads=(2,))


ALL = (
    *(spike_tbr, default_encoder, sparse, networks, lava, simulators, activity, frameworks, frameworks_on_lava, speck),
    *(pipelines, training, reading, start_up, containers, commands.container_memory),
    *(commands.growth, commands.streaming, commands.beside_other_work, latency.latencies),
)
