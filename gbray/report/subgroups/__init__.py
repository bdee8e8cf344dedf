"""Test figures for each group of patients that `subgroups` asks for."""
