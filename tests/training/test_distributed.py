"""Two real processes on loopback, running scripts/distributed.py."""

import os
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

    def both(epochs, parts=((XS[:50], YS[:50]), (XS[50:], YS[50:]))):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        options = f"--coordinator {address} --processes 2 --sizes 4 8 3 --batch-size 16 --timeout 6"
        for i, (xs, ys) in enumerate(parts):
            np.savez(tmp_path / f"{i}.npz", xs=xs, ys=ys)
            arguments = f"{i}.npz --id {i} --epochs {epochs} {options}".split()
            process = subprocess.Popen(
                [sys.executable, SCRIPT, *arguments],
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


def test_bad_rows_in_one_process_end_both_with_the_cause(launch):
    (status, said), (other, cause) = map(outcome, launch(1, [(XS, YS), (XS, YS + 1)]))
    assert (status, other) == (1, 1)
    assert "process 1 failed" in said
    assert "allow only the labels 0 to 2" in cause
