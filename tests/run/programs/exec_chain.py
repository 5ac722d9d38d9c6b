"""One pid is three programs in turn, and the last is not Python."""

import os
import sys


def tick():
    pass


for _ in range(100):
    tick()
print("stage", sys.argv[1:], flush=True)
try:
    os.execv("/no/such/program", ["missing"])
except FileNotFoundError:
    tick()
if not sys.argv[1:]:
    os.execv(sys.executable, [sys.executable, __file__, "second"])
os.execvp("sh", ["sh", "-c", "echo shell; exit 11"])
