"""Time, peak memory and test error of each estimator with its default settings."""

import fastlvq

from .inputs import make_clusters

DATA_KINDS = ["points", "intervals"]


class _Estimator:
    param_names = ("estimator", "data")
    n_rows = 20_000

    def setup_cache(self):
        # Compile in a separate process, so that peak memory excludes the compiler.
        for name in self.params[0]:
            self.setup(None, name, "intervals")

    def setup(self, _, name, data_kind):
        X, y = make_clusters(2 * self.n_rows, 16, intervals=data_kind == "intervals")
        self.train, self.test = (
            (X[: self.n_rows], y[: self.n_rows]),
            (X[self.n_rows :], y[self.n_rows :]),
        )
        self.model = getattr(fastlvq, name)()
        if "random_state" in self.model.get_params():
            self.model.set_params(random_state=0)
        self.model.fit(*self.train)

    def time_fit(self, *_):
        self.model.fit(*self.train)

    def peakmem_fit(self, *_):
        self.model.fit(*self.train)


class Classifiers(_Estimator):
    params = (
        [
            *("IOLVQ", "LVQ1", "OLVQ1", "LVQ3", "DSM", "AdaptiveOLVQ", "BatchLVQ1"),
            *(
                "KMeansClassifier",
                "FuzzyCMeansClassifier",
                "KNNClassifier",
                "SoftLVQ",
                "GLVQ",
                "CART",
            ),
        ],
        DATA_KINDS,
    )

    def setup_cache(self):  # asv identifies a cache by where they are defined
        super().setup_cache()
        return True

    def setup(self, *arguments):
        super().setup(*arguments)
        self.model.predict(self.test[0])

    def time_predict(self, *_):
        self.model.predict(self.test[0])

    def peakmem_predict(self, *_):
        self.model.predict(self.test[0])

    def track_test_error(self, *_):
        return 100 * (1 - self.model.score(*self.test))

    track_test_error.unit = "%"


class Editors(_Estimator):
    params = (
        [
            "WilsonEditing",
            "TomekLinks",
            "Multiedit",
            "HartCondensing",
            "ReducedNN",
            "FastCondensing",
        ],
        DATA_KINDS,
    )

    def setup_cache(self):
        super().setup_cache()
        return True

    def track_rows_kept(self, *_):
        return len(self.model.sample_indices_)

    track_rows_kept.unit = "rows"
