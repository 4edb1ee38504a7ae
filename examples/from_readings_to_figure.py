"""Aggregate daily readings to intervals, compare classifiers on them, and plot one model."""

import sys

import numpy as np
import pandas as pd

from fastlvq import CART, SoftLVQ, SymbolicKNN, aggregate, plot, study

rng = np.random.default_rng(0)  # a year of synthetic readings at 150 stations
station_ids = np.repeat(range(150), 365)
season = np.tile(np.sin(np.linspace(0, 2 * np.pi, 365)), 150)
climates = np.array(["coastal", "desert", "highland"])[np.arange(150) % 3]
means = (np.array([[17, 72], [24, 35], [11, 55]] * 50) + rng.normal(0, [3.5, 9], (150, 2)))[
    station_ids
]
deviations = np.array([[2, 3], [4, 4], [3, 5]] * 50)[station_ids] * season[:, None] + rng.normal(
    size=(len(station_ids), 2)
)
readings = pd.DataFrame(means + deviations, columns=["temperature", "humidity"]).assign(
    station=station_ids
)

stations = aggregate(readings, "station", quantiles=(0.25, 0.75))
models = {"SoftLVQ": SoftLVQ(n_prototypes=3), "k-NN": SymbolicKNN(), "tree": CART()}
print(study.compare(models, stations, climates, n_repeats=2, random_state=0))
model = SoftLVQ(n_prototypes=3, random_state=0).fit(stations, climates)
plot.regions(model, stations, climates).figure.savefig(
    sys.argv[1] if sys.argv[1:] else "stations.png"
)
