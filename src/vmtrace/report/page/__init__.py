"""The HTML report: one file that holds its data, its scripts and its chart library."""
