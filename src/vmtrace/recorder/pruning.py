"""Keeps an always-on folder from growing with the number of processes that have come and gone."""

import os
import time

# One byte for each spool that was removed, so that reports can count the loss. Appends are atomic.
TALLY_FILE = "removed-spools"
INTERVAL_SECONDS = 60


def _has_ended(spool_name: str) -> bool:
    try:
        os.kill(int(spool_name.partition("-")[0]), 0)
    except (ValueError, OverflowError, PermissionError):
        return False
    except ProcessLookupError:
        return True
    return False


def _remove_oldest(folder: str, max_bytes: int) -> int:
    with os.scandir(folder) as entries:
        spools = [entry for entry in entries if entry.name.endswith(".spool") and _has_ended(entry.name)]
    removed = kept_bytes = 0
    for spool in sorted(spools, key=lambda entry: entry.stat().st_mtime, reverse=True):
        kept_bytes += spool.stat().st_size
        if kept_bytes > max_bytes:
            os.unlink(spool.path)
            removed += 1
    return removed


def prune(folder: str, max_bytes: int) -> None:
    """The spools of processes that have ended share one size cap. Looks at most once a minute."""
    path = os.path.join(folder, TALLY_FILE)
    try:
        if not os.path.exists(path) or time.time() - os.stat(path).st_mtime > INTERVAL_SECONDS:
            with open(path, "ab") as tally:
                os.utime(path)
                tally.write(b"." * _remove_oldest(folder, max_bytes))
    except OSError:
        pass  # The next process will try again.


def removed_spools(folder: str) -> int:
    path = os.path.join(folder, TALLY_FILE)
    return os.path.getsize(path) if os.path.isfile(path) else 0
