import hashlib
import http.server
import os
import threading
import time
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants

from asm_jax.data.files.downloads import RETRIES, REVISIONS, fetch, model_file
from asm_jax.errors import UserError

CONTENT = b"right"
DIGEST = hashlib.sha256(CONTENT).hexdigest()
CHECKSUMS = {"a": f"sha256:{DIGEST}"}
MODEL = "timm/resnet18.a1_in1k"


class Handler(http.server.BaseHTTPRequestHandler):
    """A mirror and a hub that first act out the server's `faults`, and a proxy that refuses everyone."""

    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "hang up":
            return
        if isinstance(fault, int):
            self.send_error(fault)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.send_header("ETag", DIGEST)
        self.send_header("X-Repo-Commit", REVISIONS[MODEL])
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(fault or CONTENT)

    do_HEAD = do_GET

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests, server.faults = f"http://127.0.0.1:{server.server_port}", [], []
        use_hub(monkeypatch, server.url)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        # The hub's shared client reads the proxy settings when it is made.
        huggingface_hub.close_session()
        yield server
        huggingface_hub.close_session()
        server.shutdown()


def use_hub(monkeypatch, url):
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")


@pytest.mark.parametrize("fault", [503, "hang up", b"wrong"])
def test_a_data_file_is_tried_again(server, fault):
    server.faults += [fault] * RETRIES
    assert fetch(Path("data"), server.url + "/", CHECKSUMS)[0].read_bytes() == CONTENT
    assert server.requests == ["/a"] * (RETRIES + 1)


@pytest.mark.parametrize(("fault", "cause"), [(404, "404"), ("hang up", "ConnectionError"), (b"wrong", "not match")])
def test_a_failed_download_is_one_line_and_leaves_nothing(server, fault, cause):
    server.faults += [fault] * (RETRIES + 1)
    with pytest.raises(UserError, match=f"^Could not download {server.url}/a: .*{cause}.*Put a in data, .*$"):
        fetch(Path("data"), server.url, CHECKSUMS)
    assert not list(Path("data").iterdir())


def test_a_file_of_the_users_is_neither_checked_nor_replaced(server):
    Path("a").write_bytes(b"recompressed")
    assert fetch(Path(), server.url, CHECKSUMS)[0].read_bytes() == b"recompressed"
    assert not server.requests


def test_a_proxys_refusal_is_one_line(server, monkeypatch):
    monkeypatch.setenv("https_proxy", server.url)
    behind = server.url.replace("http:", "https:")
    use_hub(monkeypatch, behind)
    for download in (lambda: fetch(Path("data"), behind, CHECKSUMS), lambda: model_file(MODEL, "config.json")):
        with pytest.raises(UserError, match=r"^Could not download .*ProxyError.*407.*$"):
            download()


@pytest.mark.parametrize("faults", [[503, 503], ["hang up", "hang up"], [None, "hang up"]])
def test_a_model_file_is_tried_again(server, faults):
    server.faults += faults
    assert model_file(MODEL, "config.json").read_bytes() == CONTENT
    assert not server.faults


@pytest.mark.parametrize("faults", [[503] * 99, ["hang up"] * 99, [None] + ["hang up"] * 99])
def test_a_hub_that_stays_down_is_one_line(server, faults):
    server.faults += faults
    with pytest.raises(UserError, match=rf"^Could not download config\.json of {MODEL}: .*$"):
        model_file(MODEL, "config.json")


def test_a_default_model_is_pinned_and_once_cached_needs_no_hub(server):
    path = model_file(MODEL, "config.json")
    assert set(server.requests) == {f"/{MODEL}/resolve/{REVISIONS[MODEL]}/config.json"}
    server.requests.clear()
    assert model_file(MODEL, "config.json") == path
    assert not server.requests


def test_any_other_model_is_the_newest_or_a_folder(server):
    model_file("some/model", "config.json")
    Path("some/model").mkdir(parents=True)
    assert model_file("some/model", "vocab.txt") == Path("some/model/vocab.txt")
    assert set(server.requests) == {"/some/model/resolve/main/config.json"}
