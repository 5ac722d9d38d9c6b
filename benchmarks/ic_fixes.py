"""What each fix that `vmtrace ic` prints gains on its planted program, untraced.

The problem and its fix each run in a fork, and take turns on one core. A figure is the median ratio of their
CPU times. A case that is no problem on this version gets no advice, and is shown for comparison.
"""

import argparse
import statistics
import sys
import time

from ic_cases import CASES
from measuring import print_machine, print_table, stay_on_one_core, worker

LEAST_GAIN = 1.1


def take_turns(case, fixed):
    loop = case(fixed)
    while True:
        start = time.process_time()
        for _ in range(10):
            loop()
        yield time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-r", "--rounds", type=int, default=100)
    rounds = parser.parse_args().rounds
    stay_on_one_core()
    print_machine()
    rows = []
    for case, (_, applies) in CASES.items():
        with worker(take_turns, case, False) as broken, worker(take_turns, case, True) as fixed:
            gain = statistics.median(broken() / fixed() for _ in range(rounds))
        verdict = "met" if gain >= LEAST_GAIN else "MISSED"
        rows.append(
            [case.__name__, f"{gain:.2f}x", verdict if applies(sys.version_info[:2]) else "no advice"]
        )
    print_table(["case", "speed-up", f"at least {LEAST_GAIN}x"], rows)


if __name__ == "__main__":
    main()
