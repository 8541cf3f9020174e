"""A judge as a file: JSON with numbers only, from which the model and its record are rebuilt."""

import os
import re
from pathlib import Path

import msgspec

from semcache.errors import ConfigError, InputError
from semcache.semantic.judge.labels import Example, Trial

FORMAT = "semcache-judge"
VERSION = 2  # the rows' meaning is the format
# A judge outlives a release that changes the text rules, since audits check what it serves.
_RULE_VERSIONS = re.compile(r"-n\d+-(g|plain)\d*(?=-|$)")
_VERSION_1_MARGIN = 0.5  # its scores were the log odds less a standard error of about this
_AGAIN = "save it again with `semcache replay` or `semcache calibrate`"


class _Header(msgspec.Struct):
    format: str
    version: int


class Saved(_Header):
    fingerprint: str
    verifier: bool
    labels: int
    examples: list[Example]
    trials: list[Trial]

    def check(self, path: str, fingerprint: str, verifier: bool) -> None:
        if _RULE_VERSIONS.sub(r"-\1", self.fingerprint) != _RULE_VERSIONS.sub(r"-\1", fingerprint):
            raise ConfigError(
                f"the judge in {path} has the model fingerprint {self.fingerprint}, "
                f"but this tool's is {fingerprint}; {_AGAIN}"
            )
        if self.verifier != verifier:
            had = "with" if self.verifier else "without"
            raise ConfigError(f"the judge in {path} was trained {had} a verifier; {_AGAIN}")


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
        if header.format == FORMAT and header.version in (1, VERSION):
            saved = msgspec.json.decode(text, type=Saved)
            for trial in saved.trials if header.version == 1 else ():
                trial.score, trial.expected = (trial.score or 0.0) + _VERSION_1_MARGIN, None
            return saved
    except OSError as error:
        raise ConfigError(f"can't read the judge in {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not a saved judge: {error}") from None
    if header.format != FORMAT:
        raise ConfigError(f"{path} is not a saved judge")
    raise ConfigError(
        f"the judge in {path} has format version {header.version}, "
        f"and this release reads versions 1 and {VERSION}; {_AGAIN}"
    )
