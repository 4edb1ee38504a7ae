"""The scikit-learn interface: parameters, fitted attributes and prediction methods."""
