import sys

# The rest need the instrument, which is not built for free-threaded interpreters.
collect_ignore = ["test_stack_depth.py", "test_planted.py", "test_transitions.py", "test_quiet_guest.py"]
if "t" not in sys.abiflags:
    collect_ignore = []
