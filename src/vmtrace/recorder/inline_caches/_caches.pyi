# The compiled module is the files of caches/, joined. These are the names that Python code uses.
from vmtrace.recorder.inline_caches.caches.poller import flush as flush
from vmtrace.recorder.inline_caches.caches.poller import start as start
from vmtrace.recorder.inline_caches.caches.poller import stop as stop
