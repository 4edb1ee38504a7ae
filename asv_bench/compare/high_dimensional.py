"""Exact search among images, sentence embeddings and Gaussian noise, against faiss on all cores.

The first use of the embeddings needs `onnxruntime`, `tokenizers<1` and `huggingface_hub`, and takes
minutes; they are then stored in the user's cache directory.
"""

import os
import re
import sysconfig
from functools import partial
from pathlib import Path

import faiss
import numpy as np
lazy import onnxruntime
lazy from huggingface_hub import hf_hub_download
lazy from tokenizers import Tokenizer

import fastlvq

from ..measurement import measure_time
from .harness import MissingRequirementError, ResultRow, format_agreement, read_fashion

CACHE_DIRECTORY = (
    Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "fastlvq-benchmarks"
)
ENCODER_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
N_SENTENCES, N_QUERIES = 50_000, 10_000
# faiss takes the same time for each query, so it is timed on this many and extrapolated.
N_PEER_QUERIES = 4096
# Queries that run before small batches are timed, to reach the steady state of an index in service.
N_WARM_UP_QUERIES = 8000


def _read_fashion_images():
    return read_fashion("train")[0], read_fashion("t10k")[0]


def _make_gaussian_rows():
    X = np.random.default_rng(0).standard_normal((20_000 + N_QUERIES, 384), np.float32)
    return X[N_QUERIES:], X[:N_QUERIES]


def _collect_sentences(count):
    """Return `count` distinct sentences from the docstrings and comments of installed packages."""
    sentences = set()
    for directory in {sysconfig.get_path("stdlib"), sysconfig.get_path("purelib")}:
        for path in Path(directory).rglob("*.py"):
            text = " ".join(path.read_text(errors="ignore").replace("#", " ").split())
            sentences.update(re.findall(r"[A-Z][a-z]+(?:,? [\w'`-]+){4,24}\.", text))
    if len(sentences) < count:
        raise MissingRequirementError(
            f"{count:,} sentences in the installed packages, which have {len(sentences):,}"
        )
    sorted_sentences = sorted(sentences)
    return [
        sorted_sentences[i]
        for i in np.random.default_rng(0).permutation(len(sorted_sentences))[:count]
    ]


def _encode_sentences(sentences):
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER_REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()
    model = onnxruntime.InferenceSession(hf_hub_download(ENCODER_REPOSITORY, "onnx/model.onnx"))
    X = np.empty((len(sentences), 384), np.float32)
    by_length = np.argsort([len(sentence) for sentence in sentences])  # minimizes padding
    for rows in np.array_split(by_length, len(sentences) // 64 + 1):
        tokens = tokenizer.encode_batch([sentences[row] for row in rows])
        ids, mask = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        X[rows] = (model.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def _load_embeddings():
    count = N_SENTENCES + N_QUERIES
    if not (path := CACHE_DIRECTORY / f"sentences-{count}.npy").exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        np.save(path, _encode_sentences(_collect_sentences(count)))
    X = np.load(path)
    return X[N_QUERIES:], X[:N_QUERIES]


def _fit_knn(X):
    return fastlvq.KNNClassifier(scaling=None).fit(X, np.arange(len(X)) % 2)


def _build_faiss_index(X, index_class):
    index = index_class(X.shape[1])
    index.add(X)
    return index


def _compare_single_batch(X, queries, peer_search):
    for k in (1, 10, 100):
        our_seconds, (_, ids) = measure_time(lambda k=k: _fit_knn(X).kneighbors(queries, k))
        peer_seconds, (_, peer_ids) = measure_time(
            partial(peer_search, queries[:N_PEER_QUERIES], k=k)
        )
        peer_seconds *= len(queries) / len(peer_ids)
        comparison = format_agreement(ids[: len(peer_ids)], peer_ids)
        yield ResultRow(
            "one call", f"{len(queries):,} queries, k = {k}", our_seconds, peer_seconds, comparison
        )


def _search_batches(search, batches):
    return np.concatenate([search(batch, 10)[1] for batch in batches])


def _compare_small_batches(X, queries, index):
    model = _fit_knn(X)
    model.kneighbors(queries[:N_WARM_UP_QUERIES], 10)
    for batch_size in (1, 16, 100):
        batches = np.split(queries[-5 * batch_size :], 5)
        our_seconds, ids = measure_time(partial(_search_batches, model.kneighbors, batches))
        peer_seconds, peer_ids = measure_time(partial(_search_batches, index.search, batches))
        comparison = format_agreement(ids, peer_ids)
        yield ResultRow(
            "small calls",
            f"{batch_size} per call, k = 10",
            our_seconds / 5,
            peer_seconds / 5,
            comparison,
        )


def fashion_search(_):
    """Time fit and search on Fashion-MNIST against `faiss.knn`.

    Results: neighbour ids; faiss swaps near ties.
    """
    X, queries = _read_fashion_images()
    yield from _compare_single_batch(X, queries, partial(faiss.knn, xb=X))


def fashion_calls(_):
    """Time small query batches on a fitted Fashion-MNIST model, against faiss's `IndexFlatL2`."""
    X, queries = _read_fashion_images()
    yield from _compare_small_batches(X, queries, _build_faiss_index(X, faiss.IndexFlatL2))


def embedding_search(_):
    """Time search in unit-norm sentence embeddings, 50,000×384, against faiss's `IndexFlatIP`."""
    X, queries = _load_embeddings()
    index = _build_faiss_index(X, faiss.IndexFlatIP)
    yield from _compare_single_batch(X, queries, index.search)
    yield from _compare_small_batches(X, queries, index)


def noise_search(_):
    """Time search in isotropic Gaussian rows, 20,000×384, against faiss's `IndexFlatL2`."""
    X, queries = _make_gaussian_rows()
    index = _build_faiss_index(X, faiss.IndexFlatL2)
    yield from _compare_single_batch(X, queries, index.search)
    yield from _compare_small_batches(X, queries, index)


def fashion_editing(_):
    """Time Wilson editing of Fashion-MNIST against `faiss.knn` of all rows. Results: rows kept."""
    X, y = read_fashion("train")
    editor = fastlvq.WilsonEditing(3, scaling=None)
    our_seconds = measure_time(partial(editor.fit, X, y))[0]
    peer_seconds, (_, ids) = measure_time(partial(faiss.knn, X[:N_PEER_QUERIES], X, 4))
    first, second, third = y[ids[:, 1:]].T
    is_kept = np.where(second == third, second, first) == y[: len(ids)]
    comparison = format_agreement(np.isin(np.arange(len(ids)), editor.sample_indices_), is_kept)
    yield ResultRow(
        "Wilson", f"{len(X):,} rows", our_seconds, peer_seconds * len(X) / len(ids), comparison
    )


TABLES = [fashion_search, fashion_calls, embedding_search, noise_search, fashion_editing]
