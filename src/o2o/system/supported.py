"""The systems that o2o runs on. The commands ask before their other imports, some of which fail elsewhere."""

import signal
import sys


def require_supported_system() -> None:
    if sys.platform == "win32" or not hasattr(signal, "SIGUSR2"):
        sys.exit("Error: o2o runs on Linux and macOS. On Windows, use WSL.")
