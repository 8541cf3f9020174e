"""A judge as a file: JSON with numbers only, from which the model and its record are rebuilt."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from semcache.errors import ConfigError, InputError
from semcache.semantic.judge.labels import Example, Trial

FORMAT = "semcache-judge"
VERSION = 3  # the rows' meaning is the format; version 2 had none for search mode
# A judge outlives a release that changes the text rules, since audits check what it serves.
_RULE_VERSIONS = re.compile(r"-n\d+-(g|plain)\d*(?=-|$)")
_AGAIN = "save it again with `semcache replay` or `semcache calibrate`"


class _Header(msgspec.Struct):
    format: str
    version: int


class Saved(_Header):
    model_signature: str = msgspec.field(name="fingerprint")  # its name in the file
    verifier: bool
    labels: int
    examples: Sequence[Example]
    trials: Sequence[Trial]

    def check(self, path: str, model_signature: str, verifier: bool) -> None:
        trained_with = _RULE_VERSIONS.sub(r"-\1", self.model_signature)
        if trained_with != _RULE_VERSIONS.sub(r"-\1", model_signature):
            raise ConfigError(
                f"the judge in {path} has the model signature {self.model_signature}, "
                f"but this tool's is {model_signature}; {_AGAIN}"
            )
        if self.verifier != verifier:
            had = "with" if self.verifier else "without"
            raise ConfigError(f"the judge in {path} was trained {had} a verifier; {_AGAIN}")


class _Version1Example(Example):
    """It had 61 features, among which are all of today's GENERAL."""

    def __post_init__(self) -> None:
        if len(self.features) != 61:
            raise ValueError("an example has the wrong number of features")
        sides = [side + at for side in (17, 30) for at in (0, 4, 5, 6, 7, 9, 11, 12)]
        self.features = [self.features[at] for at in (6, 7, 10, 11, 12, 25, *sides)]


class _Version1Trial(Trial):
    """Its score was the log odds less a standard error of about 0.5."""

    def __post_init__(self) -> None:
        self.score, self.expected = (self.score or 0.0) + 0.5, None


class _Version1(Saved):
    examples: Sequence[_Version1Example]
    trials: Sequence[_Version1Trial]


_READERS: dict[int, type[Saved]] = {1: _Version1, 2: Saved, VERSION: Saved}


def write(saved: Saved, path: str | os.PathLike[str]) -> None:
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
    try:
        text = Path(path).expanduser().read_text("utf-8-sig")
        header = msgspec.json.decode(text, type=_Header)
        if header.format == FORMAT and header.version in _READERS:
            return msgspec.json.decode(text, type=_READERS[header.version])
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
