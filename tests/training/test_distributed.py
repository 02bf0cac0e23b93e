"""Two real processes on loopback."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import KEY, assert_close

import handprop as hp

SCRIPT = Path(__file__).parents[2] / "scripts" / "distributed.py"
XS = np.random.default_rng(0).standard_normal((75, 4), np.float32)
YS = (XS[:, 0] > 0) + (XS[:, 1] > 0).astype(int)


@pytest.fixture
def launch(tmp_path):
    started = []

    def both(epochs, script=SCRIPT):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        options = f"--coordinator {address} --processes 2 --sizes 4 8 3 --batch-size 16 --timeout 6"
        for i, (xs, ys) in enumerate([(XS[:50], YS[:50]), (XS[50:], YS[50:])]):
            np.savez(tmp_path / f"{i}.npz", xs=xs, ys=ys)
            arguments = f"{i}.npz --id {i} --epochs {epochs} {options}".split()
            process = subprocess.Popen(
                [sys.executable, script, *arguments],
                cwd=tmp_path,
                env=os.environ | {"JAX_PLATFORMS": "cpu"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            started.append(process)
        return started[-2:]

    yield both
    for process in started:
        with process:
            process.kill()


def outcome(process):
    said = process.communicate(timeout=120)[0]
    return process.returncode, said


def test_a_killed_run_fails_and_then_resumes_to_the_weights_of_one_process(launch, tmp_path):
    first, second = launch(epochs=10**8)
    checkpoint, deadline = tmp_path / "network.checkpoint", time.monotonic() + 120
    while not checkpoint.exists():
        assert first.poll() is None, outcome(first)[1]
        assert time.monotonic() < deadline
        time.sleep(0.05)
    second.kill()
    assert outcome(first)[0] != 0
    assert not (tmp_path / "network.safetensors").exists()

    epochs = int(hp.load(checkpoint).epoch) + 3
    (status, said), (other, _) = map(outcome, launch(epochs))
    assert (status, other) == (0, 0), said
    assert "Trained 3 epochs on 2 devices" in said
    net = hp.init(KEY, [4, 8, 3], "tanh", "softmax")
    settings = {"loss": "cross_entropy", "optimizer": hp.adam(1e-3), "batch_size": 16, "key": KEY}
    alone = hp.fit(net, XS, YS, epochs=epochs, **settings)
    assert_close(hp.load(tmp_path / "network.safetensors"), alone.network, 1e-4)


DISAGREEMENTS = """
import sys
import jax, numpy as np, optax
import handprop as hp

i, address = int(sys.argv[3]), sys.argv[7]
jax.distributed.initialize(address, 2, i, coordinator_bind_address=address)
mesh = jax.make_mesh((2,), ("batch",), (jax.sharding.AxisType.Explicit,))
net, xs, ys = hp.init(jax.random.key(0), [2, 2], output="softmax"), np.eye(2), np.arange(2)
usual = dict(loss="cross_entropy", optimizer=hp.sgd(0.1), epochs=9, shuffle=False, mesh=mesh)
for case in [
    lambda: hp.fit(net, xs, ys + i, **usual),
    lambda: hp.fit(net, xs.astype(str) if i else xs, ys, **usual),
    lambda: hp.fit_ensemble([net, net], xs, ys + i, **usual),
    lambda: hp.fit(net, xs, ys, validation=(xs, ys) if i else None, **usual),
    lambda: hp.fit(net, xs, ys, **usual | {"optimizer": optax.sgd(0.1 + i)}),
    lambda: hp.fit(net, xs, ys, callback=lambda _: 1 / (1 - i), **usual),
    lambda: hp.fit_ensemble([net] * 3, xs, ys, transform=jax.nn.relu, **usual).epochs,
    lambda: hp.fit(net, xs, ys, callback=(lambda _: True) if i else None, **usual).epochs,
]:
    try:
        print("Outcome:", case())
    except Exception as error:
        print("Outcome:", error)
"""


def test_processes_fail_and_stop_together(launch, tmp_path):
    (tmp_path / "cases.py").write_text(DISAGREEMENTS)
    first, second = (
        re.findall("Outcome: (.*)", outcome(process)[1]) for process in launch(0, "cases.py")
    )
    causes = ["labels 0 to 1", "real numbers", "labels 0 to 1", "validation", "optimizer", "zero"]
    for mine, theirs, cause in zip(first[:-2], second[:-2], causes, strict=True):
        assert cause in theirs
        assert mine == theirs if "processes" in theirs else mine.startswith("process 1 failed")
    assert first[-2:] == second[-2:] == ["9", "1"]
