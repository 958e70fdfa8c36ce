"""A station's commands for its centre and its models."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()
bundle = typer.Typer(help="Show, install and roll back this station's models.", no_args_is_help=True)
app.add_typer(bundle, name="bundle")


@app.command()
def enrol(
    url: Annotated[str | None, typer.Argument(help="The centre's address.")] = None,
    code: Annotated[str | None, typer.Argument(help="The one-time code from `retriage server invite`.")] = None,
    ca: Annotated[Path | None, typer.Option(help="The certificate of the centre's private authority.")] = None,
    file: Annotated[Path | None, typer.Option(help="With no link: the file from `server invite --file`.")] = None,
) -> None:
    """Join a centre."""
    from device.home import Home
    from sync import courier, station

    if url and code and not file:
        site = station.enrol(Home.locate(), url, code, ca)
    elif file and not (url or ca):
        site = courier.enrol(Home.locate(), file)
        typer.echo(f"Delete {file} now: it holds this station's key.", err=True)
    else:
        raise typer.BadParameter("Give URL and CODE, or --file alone.")
    typer.echo(f"Enrolled as {site}.")


@app.command()
def sync(
    to: Annotated[Path | None, typer.Option(help="Write the queue to this file, to be carried to the centre.")] = None,
    source: Annotated[Path | None, typer.Option("--from", help="Read the centre's answers from this file.")] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Also send the records that were set aside.")] = False,
) -> None:
    """Send the queue and receive verdicts, once."""
    from device.home import Home
    from device.outbox import Outbox
    from device.store import Store
    from device.wording import count
    from sync import courier, station

    home = Home.locate()
    outbox = Outbox(Store(home))
    if retry:
        outbox.retry_rejected()
    if source:
        report = courier.read_answers(home, source)
        verdicts = f"Received {count(report.verdicts, 'verdict')}; {outbox.queued()} still queued."
        typer.echo(" ".join([verdicts, *dict.fromkeys(report.notes)]))
    if to:
        report = courier.write_results(home, to)
        written = f"{count(report.sent, 'record')} and {count(report.images, 'image')}"
        typer.echo(f"Wrote {written} to {to}. They stay queued until the centre's answer is read with --from.")
    if not (source or to):
        typer.echo(station.sync_once(home))
    if rejected := outbox.rejected():
        for entry in rejected[:20]:
            typer.echo(f"Set aside: {entry.kind} {entry.id[:8]}: {entry.reason}", err=True)
        typer.echo(f"{count(len(rejected), 'record')} not sent. `retriage sync --retry` tries again.", err=True)
        raise typer.Exit(1)


@bundle.command()
def show() -> None:
    """Name the models in use, and any update that waits or was refused."""
    from device import bundles
    from device.home import Home

    home = Home.locate()
    active = bundles.active(home)
    base = active.parent or active
    typer.echo(f"In use: {base.manifest.version} ({base.hash[:16]})")
    if active.parent:
        typer.echo(f"Adapted to this site: {active.manifest.version} ({active.hash[:16]})")
    for notice in bundles.notices(home):
        typer.echo(notice)


@bundle.command()
def install(
    path: Annotated[Path | None, typer.Argument(exists=True, help="The file from `server publish --file`.")] = None,
    unsigned: Annotated[bool, typer.Option("--unsigned", help="PATH is a folder that `train` wrote here.")] = False,
    shipped: Annotated[bool, typer.Option("--shipped", help="Install the models that came with Retriage.")] = False,
) -> None:
    """Verify a bundle and switch to it."""
    from device import bundles
    from device.home import Home
    from device.store import Store
    from models.bundle import DEFAULT
    from sync.link import Link

    home = Home.locate()
    if shipped == (path is not None):
        raise typer.BadParameter("Give PATH or --shipped.")
    if path is None or unsigned:
        bundles.install_folder(home, path or DEFAULT)
    elif path.is_dir():
        raise typer.BadParameter("A folder has no signature. Add --unsigned if you trust it.")
    else:
        bundles.install(home, path, Link.require(Store(home)).welcome.public_key)
    show()


@bundle.command()
def activate() -> None:
    """Switch to the update that waits: from the centre, or from an upgrade of Retriage."""
    from device import bundles
    from device.home import Home

    bundles.activate(Home.locate())
    show()


@bundle.command()
def rollback() -> None:
    """Go back to the models, and the adaptation, that were in use before the last switch."""
    from device import bundles
    from device.home import Home

    bundles.roll_back(Home.locate())
    show()
