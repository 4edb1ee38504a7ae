"""Training of the regressors that have prototypes."""
