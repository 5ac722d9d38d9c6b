"""The part of vmtrace that runs inside the traced process."""
