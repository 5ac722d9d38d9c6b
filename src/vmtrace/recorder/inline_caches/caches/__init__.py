"""The sources of the extension `_caches`. setup.py compiles them as one module.

Compiled code never gives up the GIL, so a poll or a callback sees the interpreter standing still and
needs no lock. For that to hold, nothing here may call Python code: not the program's, not the library's,
and not a finalizer, which is why the collector is off while any of it runs.
"""
