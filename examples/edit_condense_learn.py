"""Remove noisy rows with Multiedit, condense by Hart's rule, and initialize LVQ from the rest."""

from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

from fastlvq import OLVQ1, HartCondensing, KNNClassifier, Multiedit

X, X_test, y, y_test = train_test_split(
    *make_moons(30_000, noise=0.3, random_state=0), random_state=0
)

edited = Multiedit(random_state=0).fit_resample(X, y)
condensed = HartCondensing(random_state=0).fit_resample(*edited)
model = OLVQ1(init=condensed, learning_rate=0.03, random_state=0).fit(X, y)

print(f"{'1-NN on':22}{'rows':>7}  accuracy")
for stage, (rows, labels) in {
    "all rows": (X, y),
    "Hart alone": HartCondensing(random_state=0).fit_resample(X, y),
    "Multiedit": edited,
    "Multiedit, Hart": condensed,
    "Multiedit, Hart, OLVQ1": (model.prototypes_, model.prototype_labels_),
}.items():
    print(
        f"{stage:22}{len(rows):7,}  {KNNClassifier(1).fit(rows, labels).score(X_test, y_test):.1%}"
    )
