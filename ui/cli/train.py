"""`retriage train`."""

import json
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from tools.errors import ToolError

app = typer.Typer()


@app.command()
def train(
    manifests: Annotated[list[Path], typer.Argument(exists=True, help="Manifests of OCT scans, photos or both.")],
    out: Annotated[Path | None, typer.Option(file_okay=False, help="New folder for the bundle.")] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="BUNDLE", help="Start from this bundle's folder, or `shipped`.")
    ] = None,
    runs: Annotated[Path, typer.Option(help="Checkpoints. The same command resumes from them.")] = Path("runs"),
    steps_scale: Annotated[float, typer.Option(min=0, help="Multiplies every network's number of steps.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    without: Annotated[list[str] | None, typer.Option(metavar="SOURCE", help="Leave a source out.")] = None,
    arch: Annotated[
        list[str] | None, typer.Option(help="Score this frozen OCT backbone on `val`, and build no bundle.")
    ] = None,
) -> None:
    """Train, quantise and calibrate a model bundle."""
    if (out is None) == (not arch):
        raise typer.BadParameter("give --out to build a bundle, or --arch to compare backbones")
    if not all(map(find_spec, ("torch", "timm", "onnx"))):
        raise ToolError("Training needs the `train` extra: run pip install '.[train]' in the project's folder.")
    from models.bundle import DEFAULT, Bundle
    from tools.dataset import read_manifest

    examples = [example for manifest in manifests for example in read_manifest(manifest)]
    left_out = {source.casefold() for source in without or ()}
    if unknown := left_out - {example.source.casefold() for example in examples}:
        raise typer.BadParameter(f"no image has the source {', '.join(sorted(unknown))}", param_hint="--without")
    examples = [example for example in examples if example.source.casefold() not in left_out]

    if out is None:
        from tools.training.oct.build import samples
        from tools.training.oct.comparison import compare

        training, val = samples([example for example in examples if example.modality == "oct"])
        for name in arch or ():
            typer.echo(json.dumps(asdict(compare(name, training, val, seed))))
        return
    from tools.training.bundle import build

    parent = Bundle.open(DEFAULT if start_from == "shipped" else Path(start_from)) if start_from else None
    bundle = build(examples, out, runs, steps_scale, seed, parent)
    typer.echo(f"Wrote bundle {bundle.hash[:12]} to {out}. Measure it with `retriage evaluate --bundle {out}`.")
