"""The program has used up its file descriptors."""

import resource

import vmtrace


def tick():
    pass


resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
for number in range(60_000):
    with vmtrace.span("job", text="x" * 100, number=number):
        tick()
print("done")
