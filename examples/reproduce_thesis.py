"""Rerun the experiments of Silva Filho's thesis, and print each error next to the published one.

The synthetic datasets need no data file. The climates table needs a CSV file with the two bounds of
each feature in adjacent columns and the label last.
"""

import argparse
from functools import partial

import numpy as np

from fastlvq import IOLVQ, IntervalScaler, as_intervals, study
from fastlvq.datasets import make_thesis_intervals

CASES = (1, 2, 3, 4)
PROTOTYPES_PER_CLASS = {1: 5, 2: 14, 3: 10}
IMBALANCED_DATASET = 3
# Mean test error in %, by dataset and maximum side length, for the four cases.
PUBLISHED_ERRORS = {
    (1, 10): (16.60, 11.94, 11.17, 11.21),
    (1, 20): (16.17, 11.69, 10.93, 11.55),
    (1, 30): (15.30, 10.29, 10.41, 10.16),
    (1, 40): (15.46, 9.33, 8.95, 9.16),
    (2, 10): (14.46, 13.85, 11.81, 12.35),
    (2, 20): (13.26, 12.41, 11.31, 11.03),
    (2, 30): (12.85, 11.62, 10.08, 10.20),
    (2, 40): (13.00, 11.44, 9.32, 9.78),
    (3, 10): (13.54, 12.18, 9.35, 8.65),
    (3, 20): (12.32, 12.42, 9.13, 8.52),
    (3, 30): (12.32, 11.77, 9.20, 8.34),
    (3, 40): (12.09, 11.05, 8.70, 8.86),
}
PUBLISHED_CLIMATES_ERRORS = (24.68, 23.47, 24.05, 24.00)


def compare_cases(n_prototypes, init, **protocol):
    models = {f"case {case}": IOLVQ(case, n_prototypes=n_prototypes, init=init) for case in CASES}
    return study.compare(models, validation=True, **protocol)


def run_synthetic_study(dataset_number, max_width, n_repeats, init):
    n_prototypes = dict.fromkeys((1, 2), PROTOTYPES_PER_CLASS[dataset_number])
    generator = partial(make_thesis_intervals, dataset_number, max_width)
    return compare_cases(
        n_prototypes,
        init,
        generator=generator,
        n_repeats=n_repeats,
        random_state=[dataset_number, max_width],
    )


def run_climates_study(path, n_repeats, init):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    X, y = IntervalScaler().fit_transform(as_intervals(table[:, :-1])), table[:, -1]
    n_prototypes = {label: np.sum(y == label) // 10 for label in np.unique(y)}
    return compare_cases(n_prototypes, init, X=X, y=y, n_repeats=n_repeats, random_state=0)


def get_mean_percentages(results, metric):
    """Return the mean of `metric` for each case, in %."""
    return 100 * results.summary[metric]["mean"].to_numpy()


def print_header(title, columns):
    print(f"{title}\n\n| data | {' | '.join(columns)} |\n|" + "---|" * (1 + len(columns)))


def print_row(name, values):
    print(f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--climates", metavar="CSV", help="the path of the climates data")
    parser.add_argument("--replications", type=int, default=100, help="runs per cell")
    parser.add_argument(
        "--init", default="auto", help='the initialization; the thesis uses "random"'
    )
    options = parser.parse_args()

    our_columns, thesis_columns = (
        [f"{source} {case}" for case in CASES] for source in ("case", "thesis")
    )
    print_header(
        "Test error in %, first ours and then that of the thesis.", our_columns + thesis_columns
    )
    differences, imbalanced = [], {}
    for (dataset_number, max_width), published in PUBLISHED_ERRORS.items():
        name = f"set {dataset_number}, sides to {max_width}"
        results = run_synthetic_study(dataset_number, max_width, options.replications, options.init)
        errors = get_mean_percentages(results, "error")
        print_row(name, [*errors, *published])
        differences.append(errors - published)
        if dataset_number == IMBALANCED_DATASET:
            imbalanced[name] = results
    if options.climates:
        results = run_climates_study(
            options.climates, max(1, options.replications // 10), options.init
        )
        print_row("climates", [*get_mean_percentages(results, "error"), *PUBLISHED_CLIMATES_ERRORS])
        imbalanced["climates"] = results
    mean_difference, max_difference = np.mean(differences), np.max(differences)
    print(
        "\nOurs minus the thesis, on the synthetic sets: "
        f"mean {mean_difference:+.2f}, worst {max_difference:+.2f}.\n"
    )

    print_header("Balanced error in %, where the classes differ in size.", our_columns)
    for name, results in imbalanced.items():
        print_row(name, get_mean_percentages(results, "balanced_error"))


if __name__ == "__main__":
    main()
