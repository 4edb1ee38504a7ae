"""Reference implementations of the thesis and of Kohonen's rules. Rows are (p, bounds)."""

import math

import numpy as np


def add_bounds_axis(X):
    return np.array(X, float).reshape(len(X), X.shape[1], -1)


class ReferenceLVQ:
    def __init__(self, vectors, labels, rate=0.3):
        self.w, self.labels = add_bounds_axis(vectors), np.array(labels)
        count, p, _ = self.w.shape
        self.initial_rate, self.alpha = rate, np.full(count, rate)
        self.lam, self.delta = np.ones((count, p)), np.zeros((count, p))
        self.gamma, self.net_pulls = np.ones(count), np.zeros(count)

    def compute_distances(self, x):
        return (self.lam * ((x - self.w) ** 2).sum(axis=2)).sum(axis=1)  # 5.2

    def move_prototype(self, m, x, rate):
        self.w[m] += rate * (x - self.w[m])
        for bounds in self.w[m]:
            if bounds[0] > bounds[-1]:
                bounds[:] = bounds.mean()

    def run_olvq_step(self, x, label, weights=None, stabilize=True):
        """Run one step of the thesis' online block; `weights` is None, "prototype" or "class"."""
        c = int(np.argmin(self.compute_distances(x)))  # 5.8
        s, alpha = (1 if self.labels[c] == label else -1), self.alpha[c]
        if s == -1 and stabilize and self.net_pulls[c] == 0:
            return
        if s == 1 and weights:
            squares = ((x - self.w[c]) ** 2).sum(axis=1)
            delta = (1 - alpha) * self.delta[c] + alpha * squares  # 5.7
            owners = [c] if weights == "prototype" else self.labels == label
            self.delta[owners] = delta
            if delta.any():
                shrunk = delta + 0.03 * delta.mean()
                self.lam[owners] = (self.gamma[c] * shrunk.prod()) ** (1 / len(delta)) / shrunk
        self.move_prototype(c, x, s * alpha)
        self.alpha[c] = min(alpha / (1 + s * alpha), self.initial_rate)  # 5.9
        self.net_pulls[c] += s

    def run_batch_block(self, X, y, with_beta):
        S, is_used = np.zeros(len(self.w)), np.zeros(len(self.w), bool)
        for x, label in zip(X, y, strict=True):
            d = self.compute_distances(x)
            if self.labels[d.argmin()] == label:
                S[d.argmin()] += d.min()
                is_used[d.argmin()] = True
        for label in set(self.labels):
            if not is_used[self.labels == label].any():
                is_used[list(self.labels).index(label)] = True
        for name in ("w", "labels", "alpha", "lam", "delta", "gamma", "net_pulls"):
            setattr(self, name, getattr(self, name)[is_used])
        S = S[is_used]
        T = {label: S[self.labels == label].sum() for label in set(self.labels)}
        T = {label: total for label, total in T.items() if total > 0}
        gamma = np.ones(len(S))
        for label in T:
            beta = math.prod(T.values()) ** (1 / len(T)) / T[label] if with_beta else 1  # 5.6
            in_class = (self.labels == label) & (S > 0)
            gamma[in_class] = (beta * S[in_class].prod()) ** (1 / in_class.sum()) / S[
                in_class
            ]  # 5.5
        self.lam *= ((gamma / self.gamma) ** (1 / self.lam.shape[1]))[:, None]
        self.gamma = gamma

    def compute_error(self, X, y):
        return np.mean([self.labels[self.compute_distances(x).argmin()] for x in X] != y)

    def run_classical_step(self, rule, x, label, alpha, window=0.3, epsilon=0.1):
        d = np.sqrt(self.compute_distances(x))
        first, second = np.argsort(d, kind="stable")[:2]
        is_correct = self.labels == label
        in_window = d[second] > 0 and d[first] / d[second] > (1 - window) / (1 + window)
        if rule == "LVQ1":
            self.move_prototype(first, x, alpha if is_correct[first] else -alpha)
        elif rule == "DSM":
            if not is_correct[first]:
                self.move_prototype(first, x, -alpha)
                self.move_prototype(np.where(is_correct, d, np.inf).argmin(), x, alpha)
        elif is_correct[first] and is_correct[second]:
            if rule == "LVQ3":
                self.move_prototype(first, x, epsilon * alpha)
                self.move_prototype(second, x, epsilon * alpha)
        elif in_window and (is_correct[second] or (is_correct[first] and rule != "LVQ2")):
            for m in (first, second):
                self.move_prototype(m, x, alpha if is_correct[m] else -alpha)

    def run_batch_lvq1_iteration(self, X, y):
        winners = np.array([self.compute_distances(x).argmin() for x in X])
        for m in set(winners):
            votes = np.bincount(y[winners == m], minlength=self.labels.max() + 1)
            if votes[self.labels[m]] < votes.max():
                self.labels[m] = votes.argmax()
            s = np.where(y[winners == m] == self.labels[m], 1, -1)
            if s.sum() > 0:
                self.move_prototype(m, np.tensordot(s, X[winners == m], 1) / s.sum(), 1)  # 4.4


def fit_fuzzy_cmeans(X, centres, q, adaptive, n_iter):
    X, centres = add_bounds_axis(X), add_bounds_axis(centres)
    lam = np.ones(centres.shape[:2])

    def compute_squares():
        e = ((X[:, None] - centres) ** 2).sum(axis=3)
        return e + 0.03 * e.mean(axis=2, keepdims=True) if adaptive else e

    def compute_memberships():
        d = (lam * compute_squares()).sum(axis=2)
        return 1 / ((d[:, :, None] / d[:, None, :]) ** (1 / (q - 1))).sum(axis=2)

    for _ in range(n_iter):
        weights = compute_memberships() ** q
        centres = np.tensordot(weights.T, X, 1) / weights.sum(axis=0)[:, None, None]
        if adaptive:
            S = (weights[:, :, None] * compute_squares()).sum(axis=0)
            lam = S.prod(axis=1, keepdims=True) ** (1 / S.shape[1]) / S
    return centres, lam, compute_memberships()


def compute_nearest_centroid_error(X, y, X_test, y_test):
    classes = np.unique(y)
    means = np.array([X[y == label].mean(axis=0).ravel() for label in classes])
    squares = (X_test.reshape(len(X_test), 1, -1) - means) ** 2
    return np.mean(classes[squares.sum(axis=2).argmin(axis=1)] != y_test)
