"""Train IOLVQ's four cases on intervals, print their errors, and plot the data and prototypes."""

import argparse

import numpy as np
from matplotlib.figure import Figure

from fastlvq import IOLVQ, plot
from fastlvq.datasets import make_thesis_intervals

CASE_DESCRIPTIONS = {1: "prototypes only", 2: "+ shapes", 3: "+ region sizes", 4: "+ class sizes"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output_path", nargs="?", default="four_cases.png")
output_path = parser.parse_args().output_path

X, y = make_thesis_intervals(1, 15, widths="row", random_state=0)
X_test, y_test = (
    np.concatenate(arrays)
    for arrays in zip(
        *(make_thesis_intervals(1, 15, widths="row", random_state=seed) for seed in range(1, 11)),
        strict=True,
    )
)
figure = Figure(figsize=(11, 4.4), layout="constrained")
for axes, (case, description) in zip(figure.subplots(1, 4), CASE_DESCRIPTIONS.items(), strict=True):
    model = IOLVQ(case, n_prototypes=4, random_state=0).fit(X, y)
    error = 1 - model.score(X_test, y_test)
    print(f"case {case} ({description}): {error:.1%} test error after {model.n_iter_} epochs")
    plot.regions(model, X, y, ax=axes).set(xlabel=None, ylabel=None, xticks=[], yticks=[])
    axes.get_legend().remove()
    axes.set_title(f"Case {case}: {description}\n{error:.1%} test error", fontsize=11)
figure.supxlabel(
    "Small marks: training boxes. Large: prototypes. Shading: predicted class.", fontsize=10
)
figure.savefig(output_path, dpi=110)
print(f"Saved {output_path}")
