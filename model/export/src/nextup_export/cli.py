"""`nextup-export FAMILY SOURCE BUNDLE`."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from .bundle import export
from .errors import ExportError, explained
from .families import (
    implicit,
    once,
    recbole,
    recformer,
    recstudio,
    sentence_transformers,
    spotlight,
)
from .folder import check_vacant
from .settings import Settings
from .source import Source

FAMILIES = {
    "implicit": implicit,
    "once": once,
    "recbole": recbole,
    "recformer": recformer,
    "recstudio": recstudio,
    "sentence-transformers": sentence_transformers,
    "spotlight": spotlight,
}
# Any later, and a number is surely in milliseconds.
LAST_SECOND = 10**11


def main(arguments: Sequence[str] | None = None) -> int:
    flags = _parser().parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("nextup_export").setLevel(logging.INFO)
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # Unwinds as Ctrl-C does, which removes the unfinished folder.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _export(flags)
    except (ExportError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, handler)
    print(f"wrote and verified {flags.bundle}")
    return 0


def _export(flags: argparse.Namespace) -> None:
    check_vacant(flags.bundle)
    family = FAMILIES[flags.family]
    if family is sentence_transformers:
        family.export(flags.source, Settings(vars(flags)), flags.bundle, flags.trained_until)
    else:
        with explained(f"{flags.source} does not make a {flags.family} model"):
            model = family.read(Source(Path(flags.source), vars(flags)))
        export(model, flags.bundle, trained_until=flags.trained_until)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nextup-export", description="Turns a trained model into a bundle for Nextup."
    )
    commands = parser.add_subparsers(dest="family", metavar="FAMILY", required=True)
    for name, family in FAMILIES.items():
        command = commands.add_parser(name, help=family.__doc__, description=family.__doc__)
        is_checkpoint = family is not sentence_transformers
        source = "a checkpoint, or its folder" if is_checkpoint else "a folder, or a Hub name"
        command.add_argument("source", metavar="SOURCE", help=source)
        command.add_argument("bundle", metavar="BUNDLE", type=Path, help="a new or empty folder")
        command.add_argument(
            "--trained-until",
            type=_unix_time,
            metavar="TIME",
            help="of the last event trained on: Unix seconds, or an ISO 8601 date or time",
        )
        if is_checkpoint:
            command.add_argument(
                "--allow-pickle", action="store_true", help="open pickles, which can run code"
            )
            command.add_argument(
                "--settings", metavar="FILE", help="the flags below as JSON, as in settings.json"
            )
        for option in family.OPTIONS:
            command.add_argument(option.flag, metavar="VALUE", help=option.help)
    return parser


def _unix_time(text: str) -> int:
    if text.isdecimal() and int(text) < LAST_SECOND:
        return int(text)
    try:
        moment = datetime.fromisoformat("" if text.isdecimal() else text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text} is not Unix seconds or a date") from None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
