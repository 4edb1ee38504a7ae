"""Fit GLVQ to a clinical table with missing values, categories and repeated visits, and plot it."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit

from fastlvq import GLVQ, plot

output_directory = Path(sys.argv[1] if sys.argv[1:] else "figures")
output_directory.mkdir(exist_ok=True)

# Synthetic records: 400 patients with three visits each. Age, sex, sodium and site are pure noise.
rng = np.random.default_rng(0)
patients = np.repeat(range(400), 3)
class_indices = rng.choice(3, 400, p=[0.5, 0.3, 0.2])[patients]
diagnoses = np.array(["healthy", "hepatitis", "cirrhosis"])[class_indices]


def simulate_measurement(class_means, deviation):
    """Simulate a measurement that varies between patients, and slightly between their visits."""
    noise = rng.normal(0, 0.9, 400)[patients] + rng.normal(0, 0.4, len(patients))
    return np.array(class_means)[class_indices] + deviation * noise


visits = pd.DataFrame(
    {
        "age": rng.integers(25, 80, 400)[patients],
        "sex": rng.choice(["female", "male"], 400)[patients],
        "ALT, U/L": np.exp(simulate_measurement([3.2, 4.4, 3.7], 0.45)).round(),
        "albumin, g/dL": simulate_measurement([4.3, 4.1, 3.3], 0.4).round(1),
        "platelets, /µL": simulate_measurement([260_000, 235_000, 160_000], 50_000).round(-3),
        "sodium, mmol/L": simulate_measurement([140, 140, 140], 2.5).round(),
        "ascites": np.where(simulate_measurement([0, 0, 1.6], 1) > 1.6, "present", "absent"),
        "site": rng.choice(["Natal", "Olinda", "Recife"], 400)[patients],
    }
)
for name in ("albumin, g/dL", "platelets, /µL"):
    visits[name] = visits[name].mask(rng.random(len(visits)) < 0.1)

# All visits of a patient stay on one side of each split, here and inside `fit`.
splitter = GroupShuffleSplit(1, test_size=0.3, random_state=0)
train, test = next(splitter.split(visits, groups=patients))
model = GLVQ("matrix", n_prototypes=3, random_state=0)
model.fit(visits.iloc[train], diagnoses[train], groups=patients[train])
X, y = visits.iloc[test], diagnoses[test]

print(f"Accuracy on unseen patients: {model.score(X, y):.1%}\n")
print(model.prototype_table().round(2).to_string(), end="\n\n")
print(pd.Series(model.feature_importances_, visits.columns).nlargest(4).round(2).to_string())
explanation = model.explain(X)
print(f"\n{explanation[0]}")

figures = {
    "importances": plot.importances(model),
    "profiles": plot.profiles(model),
    "projection": plot.projection(model, X, y),
    "relevance_matrix": plot.relevance_matrix(model),
    "explanation": plot.explanation(explanation, 0),
    "reliability": plot.reliability(model, X, y),
}
for name, axes in figures.items():
    axes.figure.savefig(output_directory / f"{name}.png", dpi=150)
