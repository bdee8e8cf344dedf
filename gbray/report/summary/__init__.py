"""The content of `summary.json`, and the sentences and tables that are drawn from it."""
