"""Stand-ins on loopback for Go's module proxy and for a Cargo registry. Each serves one library, `helper`."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(self.path)
        self.send_response(404 if body is None else 200)
        self.end_headers()
        self.wfile.write(body or b"")

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(make_files):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        server.files = make_files(server.url)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def go_proxy(url):
    manifest, packed = "module example.test/helper\n", io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("example.test/helper@v1.0.0/go.mod", manifest)
        archive.writestr("example.test/helper@v1.0.0/helper.go", "package helper\n\nconst Two = 2\n")
    files = {"info": b'{"Version": "v1.0.0"}', "mod": manifest.encode(), "zip": packed.getvalue()}
    return {f"/example.test/helper/@v/v1.0.0.{kind}": body for kind, body in files.items()}


def cargo_registry(build_script):
    sources = {
        "Cargo.toml": '[package]\nname = "helper"\nversion = "1.0.0"\n',
        "src/lib.rs": "pub const TWO: i32 = 2;\n",
        "build.rs": build_script,
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in sources.items():
            member = tarfile.TarInfo(f"helper-1.0.0/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    about = {"name": "helper", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return lambda url: {
        "/config.json": json.dumps({"dl": f"{url}/crates"}).encode(),
        "/he/lp/helper": json.dumps(about | {"cksum": hashlib.sha256(packed.getvalue()).hexdigest()}).encode(),
        "/crates/helper/1.0.0/download": packed.getvalue(),
    }
