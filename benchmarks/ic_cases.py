"""Planted inline-cache problems. Each case builds a loop that has the problem, or has it fixed as printed.

    python benchmarks/ic_cases.py [--fixed] [--seconds S] [CASE...]

A line that `vmtrace ic` must name ends in `# site: CASE`.
"""

import argparse
import sys
import time

SIZE = 8000


def many_classes(fixed, count=8):
    def __init__(self):
        self.width = 1

    classes = [type(f"Shape{number}", (), {"__init__": __init__}) for number in range(count)]
    shapes = [classes[number % count]() for number in range(SIZE)]
    if fixed:
        shapes.sort(key=lambda shape: type(shape).__name__)
    return shapes


def megamorphic(fixed):
    shapes = many_classes(fixed)

    def run():
        total = 0
        for shape in shapes:
            total += shape.width * shape.width  # site: megamorphic
        return total

    return run


def polymorphic(fixed):
    class Cat:
        def legs(self):
            return 4

    class Hen:
        def legs(self):
            return 2

    animals = [Hen() if number % 2 and not fixed else Cat() for number in range(SIZE)]

    def run():
        for animal in animals:
            animal.legs()  # site: polymorphic

    return run


def class_written(fixed):
    made = [0]

    class Vector:
        made = 0

        def __init__(self):
            self.x = self.y = 1

    vector = Vector()

    def run():
        for _ in range(SIZE):
            if fixed:
                made[0] += 1
            else:
                Vector.made += 1  # writer: class_written
            vector.x * vector.y  # site: class_written

    return run


def out_of_versions(fixed):
    class Settings:
        loads = 0

        def __init__(self):
            self.depth = 1

    loads = 0
    for _ in range(1500):
        if fixed:
            loads += 1
        else:
            Settings.loads += 1  # writer: out_of_versions
    settings = Settings()

    def run():
        for _ in range(SIZE):
            settings.depth * settings.depth  # site: out_of_versions

    return run


def through_getattr(fixed):
    class Row:
        def __getattr__(self, name):
            if fixed:
                setattr(self, name, 1)
            return 1

    class Stored:
        def __init__(self):
            self.price = 1

    row = Stored() if fixed and sys.version_info < (3, 12) else Row()

    def run():
        for _ in range(SIZE):
            _ = row.price  # site: through_getattr

    return run


def defines_getattr(fixed):
    class Plain:
        def __init__(self):
            self.price = 1

    class Proxy(Plain):
        def __getattr__(self, name):
            raise AttributeError(name)

    item = Plain() if fixed else Proxy()

    def run():
        for _ in range(SIZE):
            item.price * item.price  # site: defines_getattr

    return run


def dict_touched(fixed):
    class Point:
        def __init__(self):
            self.x = 1

    point = Point()
    _ = getattr(point, "x") if fixed else vars(point)["x"]  # noqa: B009

    def run():
        for _ in range(SIZE):
            point.x * point.x  # site: dict_touched

    return run


def trivial_property(fixed):
    class Wrapped:
        def __init__(self):
            self._size = 1

        @property
        def size(self):
            return self._size

    class Bare:
        def __init__(self):
            self.size = 1

    box = Bare() if fixed else Wrapped()

    def run():
        for _ in range(SIZE):
            _ = box.size  # site: trivial_property

    return run


LIMIT = 1


def globals_changed(fixed):
    def run():
        global scratch  # noqa: PLW0603
        for number in range(SIZE):
            scratch = number
            LIMIT * LIMIT + abs(LIMIT)  # site: globals_changed
            if not fixed:
                del scratch

    return run


def mixed_numbers(fixed):
    values = [float(number) if number % 2 else number for number in range(SIZE)]
    if fixed:
        values = [float(value) for value in values]

    def run():
        for value in values:
            value * value + value * value - value  # site: mixed_numbers

    return run


def mixed_comparison(fixed):
    values = [0.5] * SIZE
    low, high = (0.0, 1.0) if fixed else (0, 1)

    def run():
        for value in values:
            if value < low or value > high:  # site: mixed_comparison
                return

    return run


# The kind of finding that each case gives, and the versions of CPython where it is a problem.
CASES = {
    megamorphic: ("many_classes", lambda version: True),
    polymorphic: ("many_classes", lambda version: True),
    class_written: ("class_written", lambda version: True),
    out_of_versions: ("out_of_versions", lambda version: version >= (3, 13)),
    through_getattr: ("getattr", lambda version: True),
    defines_getattr: ("defines_getattr", lambda version: version == (3, 11)),
    dict_touched: ("dict_touched", lambda version: version != (3, 13)),
    trivial_property: ("property", lambda version: version == (3, 11)),
    mixed_numbers: ("mixed_numbers", lambda version: True),
    mixed_comparison: ("mixed_numbers", lambda version: True),
    globals_changed: ("globals_changed", lambda version: True),
}


def run_for(loop, seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        loop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--seconds", type=float, default=0.1, help="of CPU time for each case")
    options = parser.parse_args()
    for case in CASES:
        if case.__name__ in options.cases or not options.cases:
            run_for(case(options.fixed), options.seconds)


if __name__ == "__main__":
    main()
