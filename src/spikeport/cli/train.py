"""`spikeport train`: its `classifier`, and the `predictor` from the module beside this."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from spikeport.cli import console, options, train_predictor

_NETWORK, _TRAINING = "Network", "Training"

group = typer.Typer()
app = typer.Typer()
app.add_typer(group, name="train", help="Train a classifier or a predictor, and write the model.")


@group.command("classifier", epilog="Example: spikeport train classifier shapes --epochs 20 -o shapes.safetensors")
@options.shared(options.ENCODER, options.NOISE, options.READING)
def classifier(
    data: Annotated[
        str, Argument(help="A folder of train/<class>/<recording> or with label CSVs, a known data set, or: shapes")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    chunk: Annotated[
        str | None,
        Option(metavar="TIME", help="What it sees at once, or: whole. By default, 500ms.", rich_help_panel=_NETWORK),
    ] = None,
    width: Annotated[
        float, Option(help="Scales I3D's channels. 1 is the published network.", rich_help_panel=_NETWORK)
    ] = 0.25,
    layout: Annotated[
        str | None,
        Option(metavar="NAME", help="compact or full. By default, full from width 1 up.", rich_help_panel=_NETWORK),
    ] = None,
    pool: Annotated[
        int | None,
        Option(metavar="N", help="Average N x N codes first. By default, to 64 a side.", rich_help_panel=_NETWORK),
    ] = None,
    epochs: Annotated[
        int | None, Option(metavar="N", help="Passes over the data. By default, 60.", rich_help_panel=_TRAINING)
    ] = None,
    batch: Annotated[int, Option(metavar="N", help="Chunks in a step.", rich_help_panel=_TRAINING)] = 32,
    learning_rate: Annotated[float | None, Option(help="The schedule's peak.", rich_help_panel=_TRAINING)] = None,
    augment: Annotated[bool, Option(help="Bend, thin, thicken and erase chunks.", rich_help_panel=_TRAINING)] = True,
    held: Annotated[
        float,
        Option(metavar="SHARE", help="Of chunks with frames held, as behind a shut gate.", rich_help_panel=_TRAINING),
    ] = 0.3,
    resume: Annotated[
        bool, Option("--resume", help="Carry on from the checkpoint beside MODEL.", rich_help_panel=_TRAINING)
    ] = False,
    device: Annotated[
        str | None,
        Option(metavar="NAME", help="cpu, cuda or cuda:N. By default, CUDA if there.", rich_help_panel=_TRAINING),
    ] = None,
    precision: Annotated[
        str, Option(metavar="NAME", help="auto, float32 or bfloat16.", rich_help_panel=_TRAINING)
    ] = "auto",
    seed: options.Seed = 0,
    threads: options.Threads = None,
    as_json: options.Json = False,
    **others: Any,
) -> None:
    """Train I3D on Spike-TBR's frames of labelled recordings."""
    arguments = options.keywords(locals())
    from spikeport.api.train_classifier import train_classifier

    result = train_classifier(**arguments)
    if result.saved:
        console.show(result, as_json)


group.add_typer(train_predictor.app)
