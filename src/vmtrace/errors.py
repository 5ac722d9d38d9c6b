"""Errors that the command line shows as one line, with exit status 2."""


class VmtraceError(Exception):
    """Bad usage or input. The message says what is wrong, where, and what to do next."""


class TraceFormatError(VmtraceError):
    """A file is not something that this vmtrace can read."""
