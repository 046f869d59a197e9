"""What the generated types need, without typing_extensions at run time."""

import sys
from typing import TYPE_CHECKING

if sys.version_info >= (3, 11):
    from typing import NotRequired
elif TYPE_CHECKING:
    from typing_extensions import NotRequired
else:

    class NotRequired:
        def __class_getitem__(cls, kind: object) -> object:
            return kind


__all__ = ["NotRequired"]
