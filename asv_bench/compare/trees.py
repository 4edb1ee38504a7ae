"""Tree growth against scikit-learn, and growth with pruning against rpart."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import fastlvq

from ..benchmarks.inputs import make_clusters, make_sparse_rows
from ..measurement import measure_time
from .harness import (
    MissingRequirementError,
    ResultRow,
    measure_time_in_r,
    read_mixed_tables,
    read_points,
)

RPART_EXPRESSION = """{
    control <- rpart::rpart.control(cp = 0, minsplit = 5, minbucket = 1,
                                    maxsurrogate = 0, maxcompete = 0)
    tree <- rpart::rpart(y ~ X, control = control)
    table <- tree$cptable; best <- which.min(table[, "xerror"])
    cp <- table[table[, "xerror"] <= table[best, "xerror"] + table[best, "xstd"], "CP"][1]
    predict(rpart::prune(tree, cp), list(X = X_test), type = "vector")
}"""

RPART_TABLE_SCRIPT = """
table <- read.csv("table.csv", stringsAsFactors = TRUE, na.strings = "")
table$y <- factor(table$y)
train <- table[table$is_training, -1]
control <- rpart::rpart.control(cp = 0, minsplit = 5, minbucket = 1, maxcompete = 0)
set.seed(1); start <- Sys.time()
tree <- rpart::rpart(y ~ ., train, control = control)
path <- tree$cptable; best <- which.min(path[, "xerror"])
cp <- path[path[, "xerror"] <= path[best, "xerror"] + path[best, "xstd"], "CP"][1]
tree <- rpart::prune(tree, cp)
seconds <- as.double(Sys.time() - start, units = "secs")
cat(seconds, as.character(predict(tree, table[!table$is_training, -1], type = "class")))
"""
# With more than two classes rpart tries every subset of categories, which takes hours beyond this.
MAX_CATEGORIES = 17


def _iterate_splits(data_directory, sizes):
    for name in ("phoneme", "satimage", "letter", "skin"):
        yield (
            name,
            train_test_split(*read_points(data_directory, name), test_size=0.2, random_state=0),
        )
    yield (
        "3,500×57, sparse",
        train_test_split(*make_sparse_rows(4500, 57), test_size=1000, random_state=0),
    )
    for n_rows in sizes:
        yield (
            f"{n_rows:,}×8",
            train_test_split(*make_clusters(n_rows + 5000, 8), test_size=5000, random_state=0),
        )


def _format_errors(y_test, *predictions):
    return "errors {:.1%} and {:.1%}".format(*(np.mean(y_pred != y_test) for y_pred in predictions))


def tree_growth(data_directory):
    """Time `CART(selection=None).fit` against scikit-learn with the same limits, on one thread."""
    for name, (X, X_test, y, y_test) in _iterate_splits(data_directory, [1000, 50_000, 1_000_000]):
        models = fastlvq.CART(selection=None, n_jobs=1), DecisionTreeClassifier(min_samples_split=5)
        times = [measure_time(partial(model.fit, X, y))[0] for model in models]
        yield ResultRow(
            "growth",
            name,
            *times,
            _format_errors(y_test, *(model.predict(X_test) for model in models)),
        )


def tree_pruning(data_directory):
    """Time `CART().fit`, ten folds on all cores, against rpart with the same limits and rule."""
    for name, (X, X_test, y, y_test) in _iterate_splits(data_directory, [1000, 50_000]):
        our_seconds, model = measure_time(partial(fastlvq.CART(random_state=0).fit, X, y))
        peer_seconds, peer_predictions = measure_time_in_r(
            RPART_EXPRESSION, 2 if len(y) < 10_000 else 1, X=X, y=y, X_test=X_test
        )
        yield ResultRow(
            "pruning",
            name,
            our_seconds,
            peer_seconds,
            _format_errors(y_test, model.predict(X_test), peer_predictions - 1),
        )


def _run_rpart_on_table(X, y, is_training):
    """Return rpart's fit time on the `is_training` rows, and its predictions for the rest."""
    if not shutil.which("Rscript"):
        raise MissingRequirementError("R")
    table = X.set_axis([f"v{j}" for j in range(X.shape[1])], axis=1).copy().assign(y=y)
    table.insert(0, "is_training", np.where(is_training, "TRUE", "FALSE"))
    with tempfile.TemporaryDirectory() as directory:
        table.to_csv(Path(directory) / "table.csv", index=False)
        (Path(directory) / "script.R").write_text(RPART_TABLE_SCRIPT)
        output = subprocess.check_output(["Rscript", "script.R"], cwd=directory, text=True)
    seconds, *predictions = map(float, output.split())
    return seconds, np.array(predictions)


def tree_tables(data_directory):
    """Time `CART().fit` against rpart on tables with categories and NaNs; both find surrogates."""
    for name, X, y in read_mixed_tables(data_directory):
        if y.max() > 1:
            category_counts = X.select_dtypes(exclude="number").nunique()
            X = X.drop(columns=category_counts.index[category_counts > MAX_CATEGORIES])
        is_training = np.random.default_rng(0).random(len(y)) < 0.7
        fit = partial(fastlvq.CART(random_state=0).fit, X[is_training], y[is_training])
        our_seconds, model = measure_time(fit, budget_seconds=0.3)
        peer_seconds, peer_predictions = _run_rpart_on_table(X, y, is_training)
        errors = _format_errors(y[~is_training], model.predict(X[~is_training]), peer_predictions)
        yield ResultRow("tables", name, our_seconds, peer_seconds, errors)


TABLES = [tree_growth, tree_pruning, tree_tables]
