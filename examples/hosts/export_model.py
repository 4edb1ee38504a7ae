"""Export a model, and call it from a C program and from a Fortran program.

These commands write the model as source (flow.h, flow.c and flow_module.f90) and as data for the
runtime (flow.model), and build and run the three hosts.

python export_model.py build
cmake -B build -DCMAKE_C_FLAGS=-ffast-math
cmake --build build
build/c_host
build/fortran_host
build/reloading_host build/flow.model
"""

import sys
from pathlib import Path

import numpy as np

from fastlvq import SoftLVQ, export_c
from fastlvq.embed import dump_model, export_runtime

# Speed in m/s and pipe diameter in m, labelled by the Reynolds number of water.
X = np.random.default_rng(0).uniform([0.01, 0.005], [1, 0.05], (2000, 2))
y = np.where(X.prod(axis=1) / 1e-6 < 2300, "laminar", "turbulent")
model, directory = SoftLVQ(n_prototypes=12, random_state=0).fit(X, y), Path(sys.argv[1])
export_c(model, directory, name="flow")
export_runtime(directory)
(directory / "flow.model").write_bytes(dump_model(model))
