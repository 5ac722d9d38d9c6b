"""A double fork and a new session, with the grandchild outliving its parent."""

import os


def tick():
    pass


reader, writer = os.pipe()
tick()
if not os.fork():
    os.setsid()
    tick()
    if not os.fork():
        os.chdir("/")
        os.umask(0o777)
        tick()
        os.write(writer, b"from the daemon")
    os._exit(0)
os.close(writer)
with open(reader) as pipe:
    print(pipe.read())
