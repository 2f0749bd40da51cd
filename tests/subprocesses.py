"""Run code in a new interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import sklearn_sgdridge

PACKAGE = Path(sklearn_sgdridge.__file__).parent


def run_python(code, *args, cwd=PACKAGE.parent, **env):
    """Return the stdout of `code` in a new interpreter, which imports the package from `cwd`."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    process = subprocess.run(
        command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=600
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()
