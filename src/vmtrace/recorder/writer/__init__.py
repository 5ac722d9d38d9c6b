"""Spool to JSON: Python source that setup.py joins into the extension `vmtrace.recorder._writer`."""
