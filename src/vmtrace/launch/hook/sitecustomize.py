"""Turns recording on in every Python that `vmtrace run` starts, which finds this folder on PYTHONPATH.

Any Python may run this file, however old, so it keeps to syntax that all of them accept and prints nothing.
"""

import os
import sys

folder = os.path.dirname(os.path.abspath(__file__))
package = os.path.dirname(os.path.dirname(folder))
spool = os.environ.get("VMTRACE_DIR", "")

sys.path[:] = [entry for entry in sys.path if entry != folder]
sys.path_importer_cache.pop(folder, None)
this_module = sys.modules.pop("sitecustomize")  # Python 2 clears the globals of a module that nothing holds.

# The folder is gone once the run has ended, and a process that is started after that has nobody to report to.
if os.path.isdir(spool):
    before = set(sys.modules)
    loaded = False
    try:
        if sys.version_info < (3, 11):  # noqa: UP036
            raise ImportError
        if "vmtrace" not in sys.modules:
            # importlib itself is not loaded yet, and the program should be the one to pay for it.
            machinery = sys.modules["_frozen_importlib"]
            spec = machinery._find_spec("vmtrace", None)
            if spec is None or spec.origin is None:
                # Lend this interpreter our package alone, without the rest of our site-packages.
                external = sys.modules["_frozen_importlib_external"]
                spec = external.spec_from_file_location("vmtrace", os.path.join(package, "__init__.py"))
            machinery._load_unlocked(spec)
        from vmtrace.recorder.session import start_from_environment

        loaded = True
        start_from_environment()
    except Exception as error:
        reason = str(error)
        if not loaded:
            # Python and Cython each have their words for refusing to load the module a second time.
            is_nested = "in subinterpreters" in reason or "Interpreter change detected" in reason
            reason = "subinterpreter" if is_nested else ""
            for name in set(sys.modules) - before:
                del sys.modules[name]
        try:
            with open(os.path.join(spool, str(os.getpid()) + ".unrecorded"), "w") as note:
                note.write("\n".join([sys.version.split()[0], reason, sys.executable]))
        except Exception:
            pass

# If there is no other sitecustomize this raises the ImportError that `site` expects in that case.
__import__("sitecustomize")
