"""The entry point. It watches no read and no transaction until the space has a label."""

from collections.abc import Iterable, Mapping
from typing import Any

from quiesce import ConfigError, InvalidValueError, Runtime, hookimpl
from quiesce.plugin import NodeHandle
from quiesce_plugins.cfc._clauses import AnyOf, check_tag
from quiesce_plugins.cfc._flow import Flow
from quiesce_plugins.cfc._marks import PLUGIN, declares_more, is_labelled


@hookimpl
def quiesce_settings() -> Mapping[str, Any]:
    return {PLUGIN: "enforce"}


@hookimpl
def quiesce_options() -> Iterable[str]:
    return "ceiling", "declassify"


@hookimpl
def quiesce_opened(runtime: Runtime) -> None:
    host = runtime.host
    mode = host.settings[PLUGIN]
    if mode not in ("enforce", "observe", "off"):
        raise ConfigError(f'The setting cfc is "enforce", "observe" or "off", not {mode!r}.')
    host.counters.update(cfc_probes=0, cfc_violations=0)

    def start() -> None:
        host.withhold(PLUGIN, is_labelled)
        if mode != "off":
            Flow(host).start()

    host.when_required(PLUGIN, start)
    if mode != "off":
        host.open_gates_on(PLUGIN, declares_more)  # the first label is dispatched before `start`
    if mode != "enforce":
        # Its results lack their labels, or rest on reads that a ceiling would have refused.
        host.set_results_apart(f"cfc={mode}")


@hookimpl
def quiesce_node_registered(node: NodeHandle) -> None:
    options = node.options
    if options.get("ceiling") is not None:
        _check(node, "ceiling")
    if options.get("declassify") is not None:
        if node.kind != "computation":
            raise ConfigError(
                f"The {node.kind} {node.name!r} has declassify=, which only a computation takes. "
                "Move what it may reveal into one, and read that."
            )
        _check(node, "declassify")


def _check(node: NodeHandle, option: str) -> None:
    given = node.options[option]
    if not isinstance(given, list | tuple | set | frozenset) or isinstance(given, AnyOf):
        raise ConfigError(
            f'{option}= of {node.name!r} takes a list of tags, as in {option}=["pii"], '
            f"not {given!r}."
        )
    for each in given:
        if not isinstance(each, AnyOf):
            try:
                check_tag(each)
            except InvalidValueError as error:
                raise ConfigError(f"{option}= of {node.name!r} is wrong. {error}") from None
        elif option == "ceiling":
            raise ConfigError(f"ceiling= of {node.name!r} takes the tags that it holds: no any_of.")
