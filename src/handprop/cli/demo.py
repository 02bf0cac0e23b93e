"""`handprop demo`."""

from argparse import Namespace

from handprop.demos import binary, function_fit, three_class


def run(options: Namespace) -> int:
    if options.name == "three-class":
        return 0 if three_class.run(options.seed, options.as_published, options.page) else 1
    if options.as_published:
        raise ValueError("--as-published belongs to the three-class demonstration")
    if options.name == "fit":
        if options.page:
            raise ValueError("--page belongs to the binary and three-class demonstrations")
        return 0 if function_fit.run(options.seed) else 1
    return 0 if binary.run(options.seed, options.page) else 1
