"""A tiny process that stands beside the program in its process group, with every signal blocked.

A process cannot tell whether a signal was sent to it alone or to its whole group. Only a signal to the
group becomes pending here as well, so vmtrace asks before it passes one on.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes longer to import than the rest to run.
import os
import sys


def serve(channel: int, program: int) -> None:
    try:
        while os.read(channel, 1):
            pending = _signal.sigpending()
            for number in pending:
                _signal.sigwait([number])
            os.write(channel, bytes([0, *pending]))
    except ConnectionError:
        pass
    # vmtrace ends this process before it exits. So vmtrace was sent SIGKILL, which it cannot pass on.
    os.kill(program, _signal.SIGKILL)


if __name__ == "__main__":
    serve(int(sys.argv[2]), int(sys.argv[3]))
