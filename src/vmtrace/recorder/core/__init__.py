"""The accounting core: Python source that only runs compiled.

setup.py joins these files into the one extension `vmtrace.recorder._core`, so that calls between
them inline and a traced process loads one library. Top-level names are therefore unique across files.

Between `current_thread()` and its last use of the result, code runs no Python and creates no object
that the collector tracks. Nothing can then take the GIL or stop the world in between, and that is
what lets `stop()` free a thread's memory.
"""
