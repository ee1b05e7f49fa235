"""Downloads, from a server on loopback."""

import hashlib
import io
import shutil
import socket
import tarfile
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from samples import write_cub, write_picture

from poolbench.config.data_names import NAMED_DATA
from poolbench.config.schema import DataConfig
from poolbench.data import archives, download, sources
from poolbench.errors import InputError


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        behaviour = "forbidden" if self.path.startswith("/dead") else self.server.behaviour
        if behaviour == "silent":
            self.server.over.wait()
        if behaviour in ("silent", "hangs up"):
            return b""
        body = b"<html>Sign in</html>" if behaviour == "page" else self.server.archive
        self.send_response(403 if behaviour == "forbidden" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body[: len(body) // 2] if behaviour == "cut off" else body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    archive = Path(shutil.make_archive("cub", "gztar", write_cub(tmp_path / "d").parent))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.archive, server.behaviour, server.requests = archive.read_bytes(), "well", 0
        server.over, server.url = threading.Event(), f"http://127.0.0.1:{server.server_port}"
        md5 = hashlib.md5(server.archive).hexdigest()
        server.resource = download.Resource("cub.tgz", md5, [f"{server.url}/cub.tgz"])
        monkeypatch.setattr(download, "resources", lambda _: [server.resource])
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.over.set()
        server.shutdown()


def load(name="cub"):
    sources.forget_datasets()
    return sources.load_dataset(DataConfig(source=name))


def test_downloads_once(server):
    assert len(load()) == 24
    asked = server.requests
    assert len(load()) == 24 and server.requests == asked > 0


def test_tries_the_next_mirror(server):
    server.resource.urls.insert(0, f"{server.url}/dead/cub.tgz")
    assert len(load()) == 24


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("forbidden", "403"),
        ("page", "such as a web page"),
        ("cut off", "cut off"),
        ("hangs up", "closed connection"),
        ("silent", "timed out"),
    ],
)
def test_a_failure_says_what_to_fetch_and_leaves_nothing(
    server, monkeypatch, tmp_path, behaviour, cause
):
    server.behaviour = behaviour
    with monkeypatch.context() as patch, pytest.raises(InputError, match=cause) as error:
        patch.setattr(download, "TIMEOUT_SECONDS", 0.2 if behaviour == "silent" else 60)
        load()
    assert f"{server.url}/cub.tgz" in str(error.value)
    assert f"into {tmp_path / 'cache/cub'}" in str(error.value)
    assert not list(Path("cache").rglob("*.tgz"))
    server.behaviour = "well"
    assert len(load()) == 24


def test_no_connection_then_fetched_by_hand(server):
    server.shutdown()
    server.socket.close()
    with pytest.raises(InputError, match="refused"):
        load()
    Path("cache/cub").mkdir(exist_ok=True)
    Path("cache/cub/cub.tgz").write_bytes(server.archive)
    assert len(load()) == 24


@pytest.mark.parametrize("left", ["cache/cub/cub.tgz", "cache/.cub.partial/cub.tgz"])
def test_half_a_file_is_never_taken_as_whole(server, left):
    Path(left).parent.mkdir(parents=True)
    Path(left).write_bytes(server.archive[:500])
    assert len(load()) == 24
    assert Path("cache/cub/cub.tgz").read_bytes() == server.archive


def test_a_dry_run_downloads_nothing(server, cli):
    assert cli("compare birds --dry-run --json").json["config"]["train"]["patience"] == 25
    cli("train tiny.yaml --out run")
    cli("evaluate run --data cub --dry-run")
    assert server.requests == 0 and not Path("cache").exists()


def test_the_command_gives_one_message(server, cli):
    server.behaviour = "forbidden"
    assert cli("compare birds", status=2).stderr.count("Error: data") == 1
    assert not Path("results").exists()


def test_the_real_mnist_passes_torchvisions_checksums(shared, monkeypatch):
    from torchvision.datasets import MNIST

    handler = partial(SimpleHTTPRequestHandler, directory=shared / "mnist")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        dataset = load("mnist")
        server.shutdown()
    assert (dataset.name, len(dataset), dataset.is_test.sum()) == ("MNIST", 70_000, 10_000)


def test_kylberg_is_fetched_by_hand_and_read_from_its_zips(tmp_path):
    with pytest.raises(InputError, match=r"kylberg\.org.*put them in .*cache/kylberg"):
        load("kylberg")
    for shade, name in enumerate(["rice1", "rug1"]):
        picture = write_picture(tmp_path / name / f"{name}-a-p001.png", shade)
        shutil.make_archive(f"cache/kylberg/{name}", "zip", picture.parent)
    assert load("kylberg").classes == ["rice1", "rug1"]


def test_an_archive_writes_only_inside_its_folder(tmp_path):
    for archive, name in {"a.tar": "../outside", "b.tar": str(tmp_path / "absolute")}.items():
        with tarfile.open(archive, "w") as tar:
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    with pytest.raises(InputError, match=r"a\.tar is not unpacked.*outside"):
        archives.unpack([tmp_path / "a.tar"])
    folder = archives.unpack([tmp_path / "b.tar"])
    [written] = [path for path in tmp_path.rglob("*") if path.name in ("outside", "absolute")]
    assert written.is_relative_to(folder)


def test_progress_shows_off_a_terminal_and_the_socket_timeout_stays(server, capsys, monkeypatch):
    monkeypatch.setattr("poolbench.terminal.QUIET_SECONDS", 0)
    load()
    log = capsys.readouterr().err
    assert "cub.tgz: 100%\n" in log and "\r" not in log and socket.getdefaulttimeout() is None

    progress = download._ProgressLines("large.gz")
    progress.total = 400
    progress.update(100)
    assert capsys.readouterr().err.startswith("Downloading large.gz: 25%, about ")


@pytest.mark.parametrize("name", sorted(set(NAMED_DATA) - {"mnist-5k", "kylberg"}))
def test_each_name_has_addresses_and_checksums(name):
    resources = download.resources(name)
    assert len(resources) == {"mnist": 4, "fashion-mnist": 4, "oxford-pets": 2}.get(name, 1)
    assert all(len(r.md5) == 32 and r.file in r.urls[0] for r in resources)
