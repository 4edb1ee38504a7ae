"""Aggregate readings to intervals, and rank classifiers on several datasets for a paper."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from fastlvq import CART, IOLVQ, KNNClassifier, MidpointsAndWidths, aggregate, plot, study

output_directory = Path(sys.argv[1] if sys.argv[1:] else "figures")
output_directory.mkdir(exist_ok=True)


def make_machine_dataset(seed, n_machines=120, n_readings=50):
    """Simulate readings of machines in three states, which differ in mean and in variance."""
    rng = np.random.default_rng(seed)
    states, machine_ids = np.arange(n_machines) % 3, np.repeat(range(n_machines), n_readings)
    means = rng.normal(0, 1, (3, 3))[states] + rng.normal(size=(n_machines, 3))
    deviations = rng.uniform(0.6, 1.2, (3, 3))[states] * rng.lognormal(0, 0.2, (n_machines, 3))
    values = rng.normal(means[machine_ids], deviations[machine_ids]) * [5, 0.2, 300] + [70, 2, 3000]
    readings = pd.DataFrame(values, columns=["temperature", "pressure", "speed"])
    intervals = aggregate(readings.assign(machine=machine_ids), "machine", quantiles=(0.1, 0.9))
    return intervals, np.array(["sound", "worn", "loose"])[states]


datasets = {f"plant {number}": make_machine_dataset(number) for number in range(1, 7)}
models = {
    "IOLVQ": IOLVQ(),
    "k-NN": KNNClassifier(scaling="standard"),
    "CART": CART(),
    "LDA": make_pipeline(MidpointsAndWidths(), LinearDiscriminantAnalysis()),
}
ranking = study.compare_sets(
    models, datasets, scoring="balanced_accuracy", n_repeats=2, n_folds=5, random_state=0
)
print(ranking)
plot.critical_difference(ranking).figure.savefig(
    output_directory / "critical_difference.png", dpi=150
)
plot.box_plots(ranking).figure.savefig(output_directory / "box_plots.png", dpi=150)
