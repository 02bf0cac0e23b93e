#!/usr/bin/env python3
"""Train a network on a table. This is `handprop train`: run it with --help."""

import sys

from handprop.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
