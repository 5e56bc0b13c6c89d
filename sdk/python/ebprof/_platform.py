"""Where the extension is built and used. setup.py reads this too."""

import os
import sys

IS_SUPPORTED = (
    sys.platform == "linux"
    and sys.implementation.name == "cpython"
    and os.uname().machine == "x86_64"
    and sys.maxsize > 2**32
)
