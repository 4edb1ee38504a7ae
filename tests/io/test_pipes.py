"""Reading from and writing to named pipes, which must not be replaced by regular files."""

import contextlib
import os
import threading

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastlvq
from fastlvq.io import read_rsda, read_sodas, write_lvqpak
from tests.data import make_blobs
from tests.io.test_symbolic_files import EXPECTED, RSDA, SDS, SODAS

pytestmark = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


@contextlib.contextmanager
def run_in_thread(target):
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    yield
    thread.join(10)


def capture_pipe_output(pipe, write):
    received = []
    with run_in_thread(lambda: received.append(pipe.read_bytes())):
        write(pipe)
    assert pipe.is_fifo()
    return received[0]


def test_write_lvqpak_writes_to_pipe(pipe):
    assert (
        capture_pipe_output(pipe, lambda path: write_lvqpak(path, [[1, 2]], ["A"]))
        == b"2\n1.0 2.0 A\n"
    )


def test_save_writes_to_pipe(pipe, tmp_path):
    X, y = make_blobs()
    model = fastlvq.LVQ1(random_state=0).fit(X, y)
    (tmp_path / "copy").write_bytes(
        capture_pipe_output(pipe, lambda path: fastlvq.save(model, path))
    )
    assert_array_equal(fastlvq.load(tmp_path / "copy").predict_proba(X), model.predict_proba(X))


def test_load_rejects_pipe(pipe):
    with run_in_thread(lambda: pipe.write_bytes(b"")), pytest.raises(ValueError, match="a pipe"):
        fastlvq.load(pipe)


@pytest.mark.parametrize(
    ("reader", "text"),
    [(read_rsda, RSDA), (read_sodas, SODAS), (read_sodas, SDS)],
    ids=["rsda", "xml", "sds"],
)
def test_symbolic_readers_accept_pipe(reader, text, pipe):
    with run_in_thread(lambda: pipe.write_text(text, "latin-1")):
        pd.testing.assert_frame_equal(reader(pipe), EXPECTED)
