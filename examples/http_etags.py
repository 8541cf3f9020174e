"""One HTTP tool for every method. A GET is cached for as long as the page's ETag stays the same.

Run it with `python examples/http_etags.py`. It starts its own server.
"""

import contextlib
import threading
from hashlib import sha256
from http.client import HTTPConnection, HTTPResponse
from http.server import BaseHTTPRequestHandler, HTTPServer

from semcache import Cache

PAGES = {"/prices": b"10 euros"}


class Site(BaseHTTPRequestHandler):
    def do_HEAD(self) -> None:
        self.send_response(200)
        self.send_header("ETag", f'"{sha256(PAGES[self.path]).hexdigest()}"')
        self.end_headers()

    def do_GET(self) -> None:
        self.do_HEAD()
        self.wfile.write(PAGES[self.path])

    def do_PUT(self) -> None:
        PAGES[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()

    def log_message(self, *arguments: object) -> None:
        pass


def agent(port: int) -> None:
    cache = Cache(tenant="acme", user="ann")
    cache.on_event(lambda event: print(f"{event.outcome:6} {event.reason:15}", end=" "))

    def send(method: str, path: str, body: str | None = None) -> tuple[HTTPResponse, str]:
        with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response, response.read().decode()

    def etag(arguments: dict) -> str | None:
        """With None, for a page that has no ETag, the call is not cached."""
        return send("HEAD", arguments["path"])[0].getheader("ETag")

    @cache.read(
        ttl=3600,
        read_if={"argument": "method", "one_of": ["GET", "HEAD"]},
        reads=["site/{path:path}"],
        writes=["site/{path:path}"],
        probe=etag,
        cache_if=lambda result: result["status"] == 200,
    )
    def http(method: str, path: str, body: str | None = None) -> dict:
        response, text = send(method, path, body)
        return {"status": response.status, "text": text}

    def get_twice() -> None:
        for _ in range(2):
            print(http("GET", "/prices")["text"])

    with cache:
        get_twice()
        PAGES["/prices"] = b"12 euros"  # as someone else would, with no word to the cache
        get_twice()
        print(http("PUT", "/prices", "15 euros")["text"])
        get_twice()


def main() -> None:
    with HTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        agent(server.server_port)
        server.shutdown()


if __name__ == "__main__":
    main()
