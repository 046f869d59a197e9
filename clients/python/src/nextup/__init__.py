"""A client for Nextup, the recommendation server. Requests and answers are in `nextup.types`."""

from . import types
from ._admin import Admin
from ._client import Client
from ._errors import JobError, NextupError, UploadError

__all__ = ["Admin", "Client", "JobError", "NextupError", "UploadError", "types"]
