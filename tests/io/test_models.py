import io
import json
import re
import zipfile
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import KFold

import fastlvq
from fastlvq.io import archive
from fastlvq.io.fields import Attribute, Record, Scalar
from fastlvq.io.format import PROTOTYPES
from fastlvq.models.prototypes import Prototypes
from tests.catalogue import ESTIMATORS, ONLINE, REGRESSORS, create_seeded, get_fitted_attributes
from tests.data import make_blobs
from tests.test_contracts import compute_output


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def save_and_load(model, path):
    fastlvq.save(model, path)
    return fastlvq.load(path)


@pytest.mark.parametrize("cls", ESTIMATORS)
@pytest.mark.parametrize(("intervals", "dtype"), [(False, "f8"), (True, "f4")])
def test_round_trip_preserves_parameters_attributes_and_outputs(cls, intervals, dtype, path):
    X, y = make_blobs(intervals=intervals, dtype=dtype)
    model = create_seeded(cls).fit(
        X, y if cls in REGRESSORS else np.array(["b", "a", "c"], object)[y]
    )
    loaded = save_and_load(model, path)
    assert loaded.get_params() == model.get_params()
    np.testing.assert_equal(get_fitted_attributes(loaded), get_fitted_attributes(model))
    assert_array_equal(compute_output(loaded, X), compute_output(model, X))


@pytest.mark.parametrize("cls", [*ONLINE, fastlvq.VectorQuantizer])
def test_partial_fit_resumes_exactly_after_load(cls, path):
    X, y = make_blobs(400)
    weights = np.arange(400) % 3 + 0.5
    model = create_seeded(cls).partial_fit(X[:100], y[:100] % 2, sample_weight=weights[:100])
    loaded = save_and_load(model, path)
    for estimator in (model, loaded):
        estimator.partial_fit(X, y, sample_weight=weights)
    assert_array_equal(compute_output(loaded, X), compute_output(model, X))


def test_round_trip_preserves_every_parameter_type(path):
    X, y = make_blobs()
    frame, initial = pd.DataFrame(X, columns=list("abc")), create_seeded(fastlvq.OLVQ1).fit(X, y)
    for model in [
        fastlvq.LVQ3(init=initial, random_state=np.random.default_rng(0), class_weight={0: 2}),
        fastlvq.LVQ1(
            init=(frame[:9], pd.Series(np.arange(9) % 3)), random_state=np.random.RandomState(0)
        ),
        fastlvq.LVQ1(init=fastlvq.VectorQuantizer().fit(X), random_state=np.int64(1)),
        fastlvq.FuzzyCMeans(init=initial),
        fastlvq.FuzzyCMeans(init=frame[:3]),
        fastlvq.IOLVQ(n_prototypes={0: 1, 1: 2, 2: 3}, random_state=0),
        fastlvq.GLVQ("local_matrix", random_state=0),
        fastlvq.WilsonEditing(protect={1}),
    ]:
        loaded = save_and_load(model.fit(frame, y), path)
        assert loaded.feature_names_in_.tolist() == list("abc")
        assert_array_equal(
            compute_output(loaded.fit(frame, y), frame), compute_output(model.fit(frame, y), frame)
        )
    assert save_and_load(fastlvq.CART(cv=KFold(4)).fit(X, y), path).cv == 4


def rewrite_archive(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize("load", [fastlvq.load, fastlvq.load_kernel_state])
def test_invalid_files_raise_with_path_and_cause(load, path, monkeypatch):
    def assert_rejected(message):
        with pytest.raises(ValueError, match=f"model.npz .*{message}"):
            load(path)
        path.write_bytes(original_bytes)

    fastlvq.save(create_seeded(fastlvq.IOLVQ).fit(*make_blobs()), path)
    original_bytes = path.read_bytes()
    for length in (10, len(original_bytes) // 2, len(original_bytes) - 1):
        path.write_bytes(original_bytes[:length])
        assert_rejected("truncated")
    path.write_text("a,b\n")
    assert_rejected("not a fastlvq model")
    np.savez(path, X=np.zeros(3))
    assert_rejected("not a fastlvq model")
    rewrite_archive(path, lambda header, _: header.update(version=99))
    assert_rejected("version 99, newer.*Upgrade")
    rewrite_archive(path, lambda header, _: header.update(estimator="os.system"))
    assert_rejected("no estimator called")
    rewrite_archive(path, lambda _, arrays: arrays.update(extra=np.array([{}], object)))
    assert_rejected("inconsistent")
    npy_header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        npy_header, {"shape": (10**13,), "descr": "f8", "fortran_order": False}
    )
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("huge.npy", npy_header.getvalue())
    assert_rejected("does not match the size in its header")
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    assert_rejected("oversized")


@pytest.mark.parametrize(
    ("cls", "kernel_fields"),
    [
        (fastlvq.IOLVQ, "vectors labels relevances gamma credit spreads distances y constants"),
        (fastlvq.SoftLVQ, "knots values slopes projection prototypes weights offsets labels"),
        (fastlvq.CART, "children nodes.coordinates nodes.thresholds answers majorities labels"),
        (fastlvq.KNNClassifier, "rows y distances constants"),
    ],
)
def test_arrays_read_by_kernels_are_validated(cls, kernel_fields, path):
    fastlvq.save(create_seeded(cls).fit(*make_blobs(300, deviation=2)), path)
    original_bytes = path.read_bytes()
    with np.load(path) as file:
        arrays = dict(file)
    matches = [[n for n in arrays if n.endswith(f".{field}")] for field in kernel_fields.split()]
    assert all(matches)
    for name in [name for names in matches for name in names]:
        array = arrays[name]
        corrupted = [array[1:], array[..., None], array.astype(np.float16)]
        corrupted += [array + 1000, array - 1000] if array.dtype.kind == "i" else [array * np.nan]
        for invalid in corrupted:
            path.write_bytes(original_bytes)
            rewrite_archive(path, lambda _, arrays, change={name: invalid}: arrays.update(change))
            with pytest.raises(ValueError, match="is inconsistent"):
                fastlvq.load(path)


@pytest.mark.parametrize("name", ["CART", "SoftLVQ", "VectorQuantizer", "export_c"])
def test_mismatched_estimator_name_is_rejected(name, path):
    fastlvq.save(create_seeded(fastlvq.LVQ1).fit(*make_blobs()), path)
    rewrite_archive(
        path, lambda header, _: header.update(estimator=name, parameters={"record": {}})
    )
    with pytest.raises(ValueError, match=f"inconsistent: .*{name}"):
        fastlvq.load(path)


def test_flipped_bit_in_an_array_header_is_reported_as_corruption(path):
    fastlvq.save(fastlvq.KNNClassifier().fit(*make_blobs(2000)), path)
    valid = path.read_bytes()
    for header in re.finditer(rb"\{'descr'.*?\}", valid):
        for offset in range(*header.span(), 3):
            path.write_bytes(valid[:offset] + bytes([valid[offset] ^ 2]) + valid[offset + 1 :])
            with pytest.raises(ValueError, match="truncated or corrupt"):
                fastlvq.load(path)


def test_new_runtime_field_is_not_written_to_file(path, monkeypatch):
    @dataclass(frozen=True, eq=False)
    class Annotated(Prototypes):
        note: str = "not for files"

    model = create_seeded(fastlvq.LVQ1).fit(*make_blobs())
    fastlvq.save(model, path)
    monkeypatch.setattr(PROTOTYPES, "constructor", Annotated)
    loaded = fastlvq.load(path)
    assert loaded._model.codebook.note == "not for files"
    fastlvq.save(loaded, path)
    assert b"note" not in path.read_bytes()


def test_renamed_attribute_keeps_its_key():
    @dataclass
    class Renamed:
        row_count: int

    record = Record(Renamed, n_rows=Attribute("row_count", Scalar(int)))
    assert record.write(Renamed(3)) == {"n_rows": 3}
    assert record.read({"n_rows": 3}, "record", {}) == Renamed(3)


def test_subclass_loads_as_its_public_base_class(path):
    class Subclass(fastlvq.LVQ1):
        pass

    class LVQ3(Subclass):  # the name of another estimator, with different parameters
        def __init__(self, size=4):
            super().__init__(n_prototypes=size, random_state=0)
            self.size = size

    X, y = make_blobs()
    for model in (Subclass(n_prototypes=4), LVQ3()):
        loaded = save_and_load(model.fit(X, y), path)
        assert (type(loaded), loaded.n_prototypes) == (fastlvq.LVQ1, 4)
        assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(TypeError, match="not a KFold"):
        fastlvq.save(KFold(), path)


def test_failed_save_preserves_existing_file(path, monkeypatch):
    model = create_seeded(fastlvq.LVQ1).fit(*make_blobs())
    path.write_text("old")

    def write_and_interrupt(file, **_):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", write_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fastlvq.save(model, path)
    with pytest.raises(ValueError, match="not fitted"):
        fastlvq.save(fastlvq.LVQ1(), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]
