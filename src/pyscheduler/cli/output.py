"""Text and JSON output, adapted to a terminal or a pipe."""

import os
import re
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import batched
from typing import TextIO

import click
import msgspec

from pyscheduler.errors import PyschedError
from pyscheduler.text import sanitize_text

BATCH_SIZE = 1000

# JSON does not escape C1 control characters, and some terminals interpret them.
_C1_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def supports_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def apply_style(text: str, style: str) -> str:
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if text and style else text


def write_stdout(data: str | bytes) -> None:
    """Write `data` to stdout, exiting on a broken pipe.

    Any other `OSError` becomes a `PyschedError`, since an open store would translate it into a
    store error.
    """
    try:
        click.echo(data, nl=False, color=True)
    except OSError as error:
        # Otherwise Python flushes the buffer again at exit and prints a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        raise PyschedError(f"cannot write the output: {error.strerror}") from None


def print_line(text: str = "", style: str = "", *, err: bool = False) -> None:
    """Print `text` as one sanitized line, to stderr if `err` is true."""
    line = sanitize_text(text)
    if supports_colour(sys.stderr if err else sys.stdout):
        line = apply_style(line, style)
    if err:
        click.echo(line, err=True)
    else:
        write_stdout(f"{line}\n")


def print_log_line(text: str) -> None:
    """Print a line for a long-running command, which an unwritable stdout must not stop."""
    with suppress(PyschedError, SystemExit):
        print_line(text)


def print_json(value: object) -> None:
    _write_json(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def print_json_list(items: Iterable[object]) -> None:
    """Stream `items` as a JSON array with one item per line."""
    encode, prefix = msgspec.json.Encoder().encode, b"[\n"
    for batch in batched(items, BATCH_SIZE, strict=False):
        _write_json(prefix + b",\n".join(map(encode, batch)))
        prefix = b",\n"
    _write_json(b"[]\n" if prefix == b"[\n" else b"\n]\n")


def iter_with_progress[T](items: Iterable[T], noun: str) -> Iterator[T]:
    """Yield `items`, with a count on stderr if it is a terminal and stdout is a file."""
    if not sys.stderr.isatty() or not sys.stdout.seekable() or sys.stdout.isatty():
        yield from items
        return
    progress_text = ""
    try:
        for count, item in enumerate(items, 1):
            if count % (10 * BATCH_SIZE) == 0:
                click.echo(progress_text := f"\r{count:,} {noun}", err=True, nl=False)
            yield item
    finally:
        if progress_text:
            click.echo(f"\r{' ' * len(progress_text)}\r", err=True, nl=False)


def _write_json(data: bytes) -> None:
    if not data.isascii():
        data = _C1_CONTROL.sub(lambda match: rb"\u%04x" % ord(match[1]), data)
    write_stdout(data)
