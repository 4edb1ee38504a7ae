"""CatBoost's side of the comparisons. This module runs on Python 3.14."""

from functools import partial

from catboost import CatBoostClassifier, CatBoostRegressor

from ..measurement import find_text_columns, measure_classifier, measure_regressor, measure_time

create_classifier = partial(CatBoostClassifier, verbose=0, allow_writing_files=False)


def fill_text_columns(X):
    """Return the frame `X` without missing values in its text columns, which CatBoost rejects."""
    names = find_text_columns(X)
    return X.assign(**{name: X[name].astype(object).fillna("").map(str) for name in names})


def measure_defaults(X, y, train, test):
    """Return the result of `measure_classifier` for the default settings."""
    # With many classes, its default encoding of categories takes many minutes a fit.
    encoding = {"one_hot_max_size": 255} if y.max() > 1 else {}
    model = create_classifier(cat_features=find_text_columns(X), **encoding)
    return measure_classifier(model, fill_text_columns(X), y, train, test)


def measure_regression(X, y, train, test):
    """Return the result of `measure_regressor` for the default settings."""
    model = CatBoostRegressor(
        verbose=0, allow_writing_files=False, cat_features=find_text_columns(X)
    )
    return measure_regressor(model, fill_text_columns(X), y, train, test)


def time_one_row(X, y, row_index):
    """Return the seconds that 100 trees take to predict one row of the frame `X`."""
    X = fill_text_columns(X)
    model = create_classifier(100, one_hot_max_size=255, cat_features=find_text_columns(X))
    return measure_time(partial(model.fit(X, y).predict, X.iloc[[row_index]]))[0]


def export_cpp(X, y, X_test, tree_count, path):
    """Fit `tree_count` trees, write them to `path` as C++, and return the labels of `X_test`."""
    model = create_classifier(tree_count).fit(X, y)
    model.save_model(path, format="cpp")
    return model.predict(X_test).ravel()
