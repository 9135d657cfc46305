"""scikit-learn estimators: the selectors, a transformer and a classifier."""
