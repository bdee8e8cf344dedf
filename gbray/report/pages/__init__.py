"""`report.html`: its templates, plots and pictures."""
