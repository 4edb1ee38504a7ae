"""Compare DSM with LVQ1 at several numbers of prototypes, on classes that do not overlap.

LVQ1 distributes prototypes by the density of the rows; DSM moves them to the decision boundary.
"""

import numpy as np

from fastlvq import DSM, LVQ1


def make_separable_classes(n_rows, rng):
    """Sample three classes in the unit square: a disc, the area below a sine, and the rest."""
    X = rng.random((n_rows, 2))
    is_island = np.hypot(X[:, 0] - 0.6, X[:, 1] - 0.7) < 0.2
    is_land = X[:, 1] < 0.3 + 0.1 * np.sin(7 * X[:, 0])
    return X, np.select([is_island, is_land], ["island", "land"], "sea")


rng = np.random.default_rng(0)
train, test = make_separable_classes(6400, rng), make_separable_classes(20_000, rng)
print("Test error in %, mean of 5 seeds\nprototypes   LVQ1    DSM")
for n_prototypes in (10, 20, 50, 100, 250):
    errors = [
        np.mean(
            [
                1
                - estimator_class(n_prototypes=n_prototypes, random_state=seed)
                .fit(*train)
                .score(*test)
                for seed in range(5)
            ]
        )
        for estimator_class in (LVQ1, DSM)
    ]
    print(f"{n_prototypes:10} {100 * errors[0]:6.2f} {100 * errors[1]:6.2f}")
