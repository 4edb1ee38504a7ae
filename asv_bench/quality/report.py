"""Summarize the results of one commit, or compare those of two."""

import numpy as np
import pandas as pd

RUN_KEYS = ["dataset", "classifier", "seed"]
METRICS = ["error_percent", "log_loss", "auc", "fit_seconds"]
# 1 where a larger value is worse.
LOSS_SIGNS = {"error_percent": 1, "log_loss": 1, "auc": -1}
LISTED_REGRESSIONS = 5


def read_results(path):
    """Read a CSV file of results as a frame that is indexed by `RUN_KEYS`."""
    return pd.read_csv(path, index_col=RUN_KEYS)


def summarize_results(results):
    """Average each metric by classifier; the mean of ``fit_seconds`` is geometric."""
    logs = results.assign(fit_seconds=np.log(results["fit_seconds"]))
    means = logs.groupby("classifier").mean()
    return means.assign(fit_seconds=np.exp(means["fit_seconds"]))


def format_comparison(old, new):
    """Format the means over the runs that both frames hold, and the largest regressions."""
    old, new = old.align(new, join="inner")
    before, after = summarize_results(old), summarize_results(new)
    columns = {"old": before, "new": after, "change": after - before}
    table = pd.concat(columns, axis=1).swaplevel(axis=1)[METRICS]
    table["fit_seconds", "change"] = after["fit_seconds"] / before["fit_seconds"]
    is_changed = (new != old)[list(LOSS_SIGNS)].any(axis=1)
    sections = [
        table.round(4).to_string(),
        "The change of fit_seconds is the ratio new / old; the others are differences.",
        f"The predictions of {is_changed.sum()} of {len(new)} runs changed in some metric.",
    ]
    changes = (new - old).groupby(["dataset", "classifier"]).mean()
    for metric, sign in LOSS_SIGNS.items():
        losses = sign * changes[metric]
        if len(worst := losses[losses > 0].nlargest(LISTED_REGRESSIONS)):
            listing = (sign * worst).round(4).to_string()
            sections.append(f"Largest regressions in {metric}, as means over seeds:\n{listing}")
    return "\n\n".join(sections)
