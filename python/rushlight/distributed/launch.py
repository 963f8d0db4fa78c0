"""The older launcher, which also passes `--local-rank` to the script."""

import sys

from ._launcher.agent import launch

if __name__ == "__main__":
    sys.exit(launch(None, is_legacy=True))
