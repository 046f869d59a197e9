"""The one error that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class ExportError(Exception):
    """Its message names the cause, and the flag that mends it if there is one."""


@contextmanager
def explained(what_failed: str) -> Iterator[None]:
    """For calls into libraries that answer bad input with any exception at all."""
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(f"{what_failed}: {_gist(error)}") from error


def _gist(error: BaseException) -> str:
    # PyTorch's exporter wraps the cause in a page of advice.
    while error.__cause__ is not None and type(error).__module__.startswith("torch."):
        error = error.__cause__
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
