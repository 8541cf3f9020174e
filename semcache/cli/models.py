"""`semcache models`: lists the supported models, or downloads one."""

import json
import shutil
from pathlib import Path
from typing import Annotated

import typer

from semcache.cli.shared import AsJson
from semcache.errors import ConfigError, InputError
from semcache.support.validation import suggestion


def models(
    fetch: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Download a listed model, default, nli or relevance."),
    ] = None,
    into: Annotated[
        Path | None, typer.Option(help="Copy the fetched model to this folder, for offline use.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the supported models, or download one ahead of time."""
    if fetch is None and into is None:
        _list(as_json)
        return
    name, folder = _fetch(fetch or "default", into)
    done = json.dumps({"model": name, "folder": str(folder)}) if as_json else f"{name}: {folder}"
    typer.echo(done)


def _fetch(name: str, into: Path | None) -> tuple[str, Path]:
    """Download a model, and copy it `into` a folder if given. Return its name and folder."""
    from semcache.semantic.models import manifests

    short = {
        "default": manifests.DEFAULT_EMBEDDER,
        "nli": manifests.DEFAULT_VERIFIER,
        "relevance": manifests.DEFAULT_RERANKER,
    }
    manifest = manifests.manifest_for(short.get(name, name))
    if manifest is None:
        choices = [*short, *manifests.manifests()]
        raise ConfigError(f"{name!r} is not a listed model{suggestion(name, choices)}")
    if into and manifest.role != "embedder":
        raise ConfigError(
            f"the {manifest.role} loads from the hub cache; set HF_HUB_CACHE, not --into"
        )
    source = manifests.fetch(manifest)
    if into is None:
        return manifest.hub_id, source
    try:
        ours = {Path(file).parts[0] for file in manifest.files}
        if into.exists() and {path.name for path in into.iterdir()} - ours:
            raise InputError(f"{into} holds other files; give an empty or new folder")
        for file in manifest.files:
            (into / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / file, into / file)
    except OSError as error:
        raise InputError(f"can't write to {into}: {error.strerror}") from None
    return manifest.hub_id, into


def _list(as_json: bool) -> None:
    import msgspec

    from semcache.semantic.models import manifests

    rows = [
        msgspec.structs.asdict(manifest)
        | {
            "default": name in (manifests.DEFAULT_EMBEDDER, manifests.DEFAULT_VERIFIER),
            "downloaded": manifests.downloaded(manifest) is not None,
        }
        for name, manifest in manifests.manifests().items()
    ]
    if as_json:
        typer.echo(json.dumps({"models": rows}))
        return
    for row in rows:
        marks = [mark for mark in ("default", "downloaded") if row[mark]]
        typer.echo(f"{row['hub_id']} ({', '.join([str(row['role']), *marks])})")
        typer.echo(
            "    {languages}; {size_mb} MB on {runtime}; {window} tokens; {licence}; "
            "threshold {threshold:.2f}".format_map(row)
        )
