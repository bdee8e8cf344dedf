"""The one torch loop of the detector and the classifiers."""
