"""Hands one file to the Perfetto UI, which runs in the browser and fetches it from this machine."""

import contextlib
import os
import secrets
import shutil
import socketserver
import urllib.parse
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

UI_ORIGIN = "https://ui.perfetto.dev"
_USUAL_PORT = 9001  # The only one that older releases of the UI may fetch from.


class TraceServer(socketserver.ThreadingTCPServer):
    """Listens on loopback only. The path holds a secret, so other pages and other users cannot ask for it."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, file: str, name: str) -> None:
        super().__init__(("127.0.0.1", _USUAL_PORT), _Handler, bind_and_activate=False)
        try:
            self.server_bind()
        except OSError:
            self.server_address = ("127.0.0.1", 0)
            self.server_bind()
        self.server_activate()
        self.file = file
        # The UI passes the address through several decoders, so the name keeps to what none of them alters.
        harmless = "".join(c if c.isascii() and (c.isalnum() or c in ".-") else "_" for c in name)
        self.secret_path = f"/{secrets.token_hex(16)}/{harmless.lstrip('.')}"
        self.file_url = f"http://127.0.0.1:{self.server_address[1]}{self.secret_path}"
        self.ui_url = f"{UI_ORIGIN}/#!/?url={urllib.parse.quote(self.file_url, safe=':/')}"

    def serve_once(self) -> None:
        """Return when the file has been sent in full."""
        with self:
            self.serve_forever(poll_interval=0.1)


class _Handler(BaseHTTPRequestHandler):
    server: TraceServer

    def do_GET(self) -> None:
        if self._accept():
            with contextlib.suppress(ConnectionError), open(self.server.file, "rb") as file:
                self.send_header("Content-Type", "application/octet-stream")
                self.send_header("Content-Length", str(os.fstat(file.fileno()).st_size))
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                shutil.copyfileobj(file, self.wfile)
                self.server.shutdown()

    def do_OPTIONS(self) -> None:
        """Chrome may ask before it lets a public site reach this machine."""
        if self._accept():
            self.send_header("Access-Control-Allow-Private-Network", "true")
            self.end_headers()

    def _accept(self) -> bool:
        if not secrets.compare_digest(self.path.encode(), self.server.secret_path.encode()):
            self.send_error(HTTPStatus.NOT_FOUND)
            return False
        self.send_response(HTTPStatus.OK)
        self.send_header("Access-Control-Allow-Origin", UI_ORIGIN)
        return True

    def log_message(self, format: str, *args: object) -> None:
        pass
