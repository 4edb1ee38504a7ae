"""Calls that a user's type checker must accept. mypy checks this file; nothing runs it."""

from typing import assert_type

import fastlvq

assert_type(fastlvq.IOLVQ().fit([[0], [1]], [0, 1]), fastlvq.IOLVQ)
assert_type(fastlvq.IOLVQ(4, n_prototypes=10).case, int)
fastlvq.KNNClassifier(1)
fastlvq.WilsonEditing(1, vote="unanimous")
fastlvq.WilsonEditing(vote="plurality")  # type: ignore[arg-type]
