"""Write a judge to a JSON file, and read one of any version.

The file holds examples and trials, which are only numbers. The model is fitted again from them.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from semcache.errors import ConfigError, InputError
from semcache.semantic.judge.labels import JudgeTrial, TrainingExample

FORMAT = "semcache-judge"
# Raise this when a row's meaning changes. Version 2 is version 3 without search mode's rows.
VERSION = 3
# A judge outlives a release that changes the text rules, since audits check what it serves.
_RULE_VERSIONS = re.compile(r"-n\d+-(g|plain)\d*(?=-|$)")
_AGAIN = "save it again with `semcache replay` or `semcache calibrate`"


class _Header(msgspec.Struct):
    format: str
    version: int


class Saved(_Header):
    """The contents of a saved judge's file."""

    model_signature: str = msgspec.field(name="fingerprint")  # its name in the file
    verifier: bool  # whether it was trained with one
    labels: int  # how many it has learned from
    examples: Sequence[TrainingExample]
    trials: Sequence[JudgeTrial]

    def check(self, path: str, model_signature: str, verifier: bool) -> None:
        """Raise `ConfigError` if the judge was trained with another model or verifier setting."""
        trained_with = _RULE_VERSIONS.sub(r"-\1", self.model_signature)
        if trained_with != _RULE_VERSIONS.sub(r"-\1", model_signature):
            raise ConfigError(
                f"the judge in {path} has the model signature {self.model_signature}, "
                f"but this tool's is {model_signature}; {_AGAIN}"
            )
        if self.verifier != verifier:
            had = "with" if self.verifier else "without"
            raise ConfigError(f"the judge in {path} was trained {had} a verifier; {_AGAIN}")


class _Version1Example(TrainingExample):
    def __post_init__(self) -> None:
        if len(self.features) != 61:
            raise ValueError("an example has the wrong number of features")


class _Version1(Saved):
    examples: Sequence[_Version1Example]

    def migrated(self) -> Saved:
        """Return the judge in the current format.

        Version 1 had 61 features, among which are all of `features.GENERAL`. Its scores were the
        log odds less a standard error of about 0.5.
        """
        kept = [6, 7, 10, 11, 12, 25]
        kept += [side + at for side in (17, 30) for at in (0, 4, 5, 6, 7, 9, 11, 12)]
        examples = [
            TrainingExample(
                features=[old.features[at] for at in kept],
                same=old.same,
                pairs_seen=old.pairs_seen,
                verified=old.verified,
            )
            for old in self.examples
        ]
        trials = [
            replace(old, score=(old.score or 0.0) + 0.5, expected=None) for old in self.trials
        ]
        return Saved(
            format=FORMAT,
            version=VERSION,
            model_signature=self.model_signature,
            verifier=self.verifier,
            labels=self.labels,
            examples=examples,
            trials=trials,
        )


def write(saved: Saved, path: str | os.PathLike[str]) -> None:
    """Replace the file at `path` atomically. Raises `InputError` if it can't be written."""
    target = Path(path).expanduser()
    partial = target.parent / f".{target.name}.{os.getpid()}"
    try:
        try:
            partial.write_bytes(msgspec.json.encode(saved))
            partial.replace(target)  # so that a worker starting meanwhile never reads half of it
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"can't write the judge to {path}: {error.strerror}") from None


def read(path: str) -> Saved:
    """Return the judge in a file, in the current format. Raises `ConfigError` if that fails."""
    try:
        text = Path(path).expanduser().read_text("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
        if header.format == FORMAT and header.version == 1:
            return msgspec.json.decode(text, type=_Version1).migrated()
        if header.format == FORMAT and header.version in (2, VERSION):
            return msgspec.json.decode(text, type=Saved)
    except OSError as error:
        raise ConfigError(f"can't read the judge in {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not a saved judge: {error}") from None
    if header.format != FORMAT:
        raise ConfigError(f"{path} is not a saved judge")
    raise ConfigError(
        f"the judge in {path} has format version {header.version}, "
        f"and this release reads versions 1 to {VERSION}; {_AGAIN}"
    )
