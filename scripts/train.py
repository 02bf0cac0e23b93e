#!/usr/bin/env python3
"""Train a network on a table. This is `handprop train`: run it with --help."""

import sys

from handprop.cli import exit_with

if __name__ == "__main__":
    exit_with(["train", *sys.argv[1:]])
