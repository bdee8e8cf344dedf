"""Reading, auditing and splitting data sets."""
