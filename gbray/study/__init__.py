"""From a study file to a registered model."""
