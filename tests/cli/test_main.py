"""Help, configuration, mistakes, and commands from other packages."""

import sys
from pathlib import Path

import pytest
from tests.cli.terminal import run

from quiesce import StoreError, plugin

COMMANDS = ["run", "get", "set", "watch", "ls", "load", "send", "events", "graph", "dump"]
COMMANDS += ["restore", "plugins", "demo"]


def test_help_lists_every_command():
    words = run().text.split()
    assert [name for name in COMMANDS if name not in words] == []
    assert run("--version").text.startswith("quiesce ")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_a_store_and_a_space(command):
    text = run(command, "--help").text
    assert "STORE" in text and "SPACE" in text


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["gett"], "'get'"),
        (["get"], "ADDRESS"),
        (["--store", "x", "ls"], "--store"),
        (["set", "a", 1, "--store", "nosuch://x"], "lmdb"),
        (["set", "a", 1, "--store", ""], "a path or a URL"),
        (["set", "a", 1, "--space", ""], "is empty"),
    ],
)
def test_a_mistake_gets_one_line_and_creates_nothing(words, complaint):
    assert complaint in run(*words).error
    assert list(Path().iterdir()) == []


def test_an_option_wins_over_the_environment_and_that_over_the_file(monkeypatch):
    Path("quiesce.toml").write_text('store = "shop.db"\nspace = "file"')
    assert run("set", "from-file", 1).status == 0
    monkeypatch.setenv("QUIESCE_SPACE", "environment")
    assert run("set", "from-environment", 1).status == 0
    assert run("ls").lines == ["from-environment"]
    assert run("ls", "--space", "file", "--store", "shop.db").lines == ["from-file"]


@pytest.mark.parametrize("text", ["store = ", 'stor = "x"', "lease = -1"])
def test_a_bad_configuration_file_is_named(text):
    Path("quiesce.toml").write_text(text)
    assert "quiesce.toml" in run("set", "a", 1).error
    assert not Path(".quiesce").exists()


def test_a_store_that_is_down_is_named_without_its_password(redis_server):
    redis_server.kill()
    error = run("ls", "--store", redis_server.url.replace("://", "://:sesame@")).error
    assert str(redis_server.port) in error and "sesame" not in error


def test_a_traceback_can_be_asked_for(monkeypatch):
    monkeypatch.setenv("QUIESCE_TRACEBACK", "1")
    with pytest.raises(StoreError):
        run("ls")


@pytest.fixture
def stranger(tmp_path, monkeypatch):
    """An installed package with one command that works, and two that cannot."""
    info = tmp_path / "stranger-1.2.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: stranger\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text(
        "[quiesce.commands]\ngreet = stranger:greet\nbroken = not_there:f\nget = stranger:greet\n"
    )
    (tmp_path / "stranger.py").write_text(
        "from quiesce_plugins.cli import SpaceOption\n"
        "def greet(name: str, space: SpaceOption = None): print(name, space)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("stranger", None)


def test_a_strangers_command_runs_and_a_broken_one_stops_no_other(stranger):
    assert run("greet", "tea", "--space", "shop").text == "tea shop\n"
    assert "'not_there'" in run("broken").error
    assert {"greet", "broken"} < set(run("--help").text.split())
    assert "There is no store" in run("get", "a").error


def test_plugins_says_what_is_installed_from_where_and_what_failed(stranger):
    report = run("plugins", "--json").json
    assert report["compiled"] is plugin.COMPILED
    found = {(each["name"], each["distribution"]): each["error"] for each in report["plugins"]}
    for name in ("cfc", "lmdb", "debounce", "listener", "demo"):
        assert found[name, "quiesce"] is None
    assert found["greet", "stranger"] is None
    assert "not_there" in found["broken", "stranger"]
    assert "built-in" in found["get", "stranger"]
    lines = run("plugins").lines
    assert ("compiled" if plugin.COMPILED else "pure Python") in lines[0]
    assert "quiesce.commands\tgreet\tstranger 1.2\tstranger:greet\tok" in lines
    assert not Path(".quiesce").exists()
