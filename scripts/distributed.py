"""Train one network on several machines, each of which reads only its own rows.

Run it once on each machine, with that machine's number and its file of `xs` and `ys`:

    python scripts/distributed.py part-0.npz --coordinator first-machine:8476 --processes 2 --id 0

If one is killed, the others end with an error. The same commands then continue from the checkpoint,
which every machine must be able to read.
"""

import argparse
from pathlib import Path

import jax
import numpy as np

import handprop as hp


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", help="an .npz file with this machine's xs and class numbers ys")
    parser.add_argument("--coordinator", required=True, help="host:port of process 0")
    parser.add_argument("--processes", type=int, required=True)
    parser.add_argument("--id", type=int, required=True, help="this process, counted from 0")
    parser.add_argument("--sizes", type=int, nargs="+", default=[784, 256, 10])
    parser.add_argument("--epochs", type=int, default=10, help="in all")
    parser.add_argument("--batch-size", type=int, default=256, help="over all machines")
    parser.add_argument("--out", type=Path, default=Path("network.safetensors"))
    parser.add_argument(
        "--timeout", type=int, default=30, help="seconds until a silent one is dead"
    )
    options = parser.parse_args()

    jax.distributed.initialize(
        options.coordinator,
        options.processes,
        options.id,
        coordinator_bind_address=options.coordinator,  # not every interface, as it would by default
        heartbeat_timeout_seconds=options.timeout,
    )
    mesh = jax.make_mesh((jax.device_count(),), ("batch",), (jax.sharding.AxisType.Explicit,))
    rows, key = np.load(options.file), jax.random.key(0)
    unfinished = options.out.with_suffix(".checkpoint")
    state = hp.load(unfinished) if unfinished.exists() else None
    result = hp.fit(
        hp.init(key, options.sizes, "tanh", "softmax"),
        rows["xs"],
        rows["ys"],
        loss="cross_entropy",
        optimizer=hp.adam(1e-3),
        epochs=options.epochs - (0 if state is None else int(state.epoch)),
        batch_size=options.batch_size,
        key=key,
        mesh=mesh,
        callback=hp.checkpoint(unfinished),
        state=state,
    )
    if result.is_leader:
        hp.save(options.out, result.network)
        unfinished.unlink(missing_ok=True)
        print(f"Trained {result.epochs} epochs on {mesh.size} devices, and saved {options.out}.")


if __name__ == "__main__":
    main()
