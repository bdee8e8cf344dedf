"""From a concluded plan to its results, its report and its registered model."""
