"""Stand-ins on loopback for Go's module proxy and for the registries of Cargo, Python and npm."""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

PASSWORD = "open-sesame-4711"
LOGIN = base64.b64encode(f"user:{PASSWORD}".encode()).decode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        body = self.server.files.get(unquote(self.path))
        if self.server.private and self.headers["Authorization"] not in (f"Basic {LOGIN}", f"Bearer {PASSWORD}"):
            self.send_response(401)
            body = None
        else:
            self.send_response(404 if body is None else 200)
        is_index = self.path.startswith("/simple/")
        self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json" if is_index else "application/json")
        self.end_headers()
        self.wfile.write(body if body and self.command == "GET" else b"")

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(make_files, private=False):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.asked = f"http://127.0.0.1:{server.server_port}", []
        server.files, server.private = make_files(server.url), private
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def tarball(top, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            data = text if isinstance(text, bytes) else text.encode()
            member = tarfile.TarInfo(f"{top}/{path}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def wheel(name, files, version="1.0", requires=()):
    info, packed = f"{name}-{version}.dist-info", io.BytesIO()
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = files | {
        f"{info}/METADATA": about + "".join(f"Requires-Dist: {one}\n" for one in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD")))
    return {f"{name}-{version}-py3-none-any.whl": packed.getvalue()}


def python_index(archives):
    """`archives` has each wheel or source distribution by its file name."""

    def page(name):
        own = [file for file in archives if file.startswith(f"{name}-")]
        files = [
            {"filename": f, "url": f"/files/{f}", "hashes": {}, "upload-time": "2020-01-01T00:00:00Z"} for f in own
        ]
        return json.dumps({"meta": {"api-version": "1.1"}, "name": name, "files": files}).encode()

    pages = {f"/simple/{name}/": page(name) for name in (file.partition("-")[0] for file in archives)}
    return lambda url: pages | {f"/files/{file}": data for file, data in archives.items()}


def npm_registry(*packages):
    """Each package is its manifest and its other files."""

    def make_files(url):
        files, pages = {}, {}
        for manifest, others in packages:
            name, version = manifest["name"], manifest["version"]
            path = f"/{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
            files[path] = tarball("package", {"package.json": json.dumps(manifest)} | others)
            dist = {"tarball": url + path, "shasum": hashlib.sha1(files[path]).hexdigest()}
            page = pages.setdefault(f"/{name}", {"name": name, "versions": {}, "time": {}})
            page["versions"][version] = manifest | {"dist": dist}
            page["time"][version] = manifest.get("published", "2020-01-01T00:00:00Z")
            page["dist-tags"] = {"latest": version}
        return files | {path: json.dumps(page).encode() for path, page in pages.items()}

    return make_files


def go_module(path, version, files):
    manifest, packed = files.get("go.mod", f"module {path}\n"), io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, text in (files | {"go.mod": manifest}).items():
            archive.writestr(f"{path}@{version}/{name}", text)
    served = {"info": json.dumps({"Version": version}).encode(), "mod": manifest.encode(), "zip": packed.getvalue()}
    return {f"/{path}/@v/{version}.{kind}": body for kind, body in served.items()}


def go_proxy(url):
    return go_module("example.test/helper", "v1.0.0", {"helper.go": "package helper\n\nconst Two = 2\n"})


def crates(*releases):
    """Each release is a name of four letters or more, a version, its files, and the versions that it needs by name."""
    files = {}
    for name, version, sources, needs in releases:
        manifest = f'[package]\nname = "{name}"\nversion = "{version}"\n[dependencies]\n'
        manifest += "".join(f'{other} = "{wanted}"\n' for other, wanted in needs.items())
        packed = files[f"/crates/{name}/{version}/download"] = tarball(
            f"{name}-{version}", {"Cargo.toml": manifest} | sources
        )
        deps = [
            {"name": other, "req": wanted, "features": [], "optional": False, "default_features": True}
            for other, wanted in needs.items()
        ]
        about = {
            "name": name,
            "vers": version,
            "deps": deps,
            "features": {},
            "cksum": hashlib.sha256(packed).hexdigest(),
        }
        page = f"/{name[:2]}/{name[2:4]}/{name}"
        files[page] = files.get(page, b"") + json.dumps(about).encode() + b"\n"
    return lambda url: files | {"/config.json": json.dumps({"dl": f"{url}/crates"}).encode()}


def cargo_registry(build_script):
    return crates(("helper", "1.0.0", {"src/lib.rs": "pub const TWO: i32 = 2;\n", "build.rs": build_script}, {}))
