"""Late imports of optional dependencies."""

import importlib
import shlex
import sys
from types import ModuleType

from osq.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Imports `module`, or names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{error.name or module} is not installed; it comes with osq's '{extra}' extra: "
            f"run {shlex.join([sys.executable, '-m', 'pip', 'install', f'osq[{extra}]'])}"
        ) from error
