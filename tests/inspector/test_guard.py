"""Whom the server answers. Every request here goes to the test's own server, whatever it says."""

import pytest

import quiesce
from quiesce_contrib.inspector import serve


@pytest.fixture
def rt():
    with quiesce.open("memory://") as runtime:
        yield runtime


def test_only_its_own_names_and_its_own_page_are_answered(rt, visit):
    client = visit(rt, allow_hosts=["Dev.Example:80"])
    own = str(client.base_url).rstrip("/")
    assert own.startswith("http://127.0.0.1:")

    def statuses(header, values):
        return {client.get("api/graph", headers={header: each}).status_code for each in values}

    assert statuses("Host", ["localhost", "LOCALHOST:9000", "[::1]:1", "dev.example"]) == {200}
    strangers = ["other.example", "localhost.other.example", "127.0.0.1.example", "a@localhost", ""]
    assert statuses("Host", strangers) == {403}
    assert statuses("Origin", [own]) == {200}
    assert statuses("Origin", ["http://other.example", "null", "http://127.0.0.1:1"]) == {403}
    assert statuses("Sec-Fetch-Site", ["cross-site", "same-site"]) == {403}
    assert "--allow-host" in client.get("", headers={"Host": "other.example"}).text
    assert client.get("", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_it_is_read_only_and_serves_only_its_page(client):
    for method in ("POST", "PUT", "DELETE", "OPTIONS"):
        assert client.request(method, "api/graph").status_code == 405
    assert client.get("%2e%2e/_web.py").status_code == 404
    headers = client.get("").headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in headers


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": ""}, "host is empty"),
        ({"port": 70000}, "cannot listen on 127.0.0.1, port 70000"),
        ({"allow_hosts": "dev.example"}, "takes a list"),
        ({"allow_hosts": ["http://dev.example/"]}, "is not a host name"),
    ],
)
def test_bad_options(rt, options, message):
    with pytest.raises(quiesce.ConfigError, match=message), serve(rt, **{"port": 0, **options}):
        pass
