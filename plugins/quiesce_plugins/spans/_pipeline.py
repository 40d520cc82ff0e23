"""Declaring a pipeline, and the calls that act on the whole of it."""

import inspect
import math
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Final
from zoneinfo import ZoneInfo

from quiesce import ConfigError, Runtime
from quiesce_plugins.spans._calendar import Grain, calendar, check_grain
from quiesce_plugins.spans._ledger import Ledger
from quiesce_plugins.spans._records import Definition
from quiesce_plugins.spans._span import Span, to_intervals, to_spans
from quiesce_plugins.spans._status import Status, timeline
from quiesce_plugins.spans._steps import Source, Step
from quiesce_plugins.spans._store import LedgerStore
from quiesce_plugins.spans._worker import Report, Worker

_MAX_NAME_LENGTH: Final = 200
_MAX_PERIODS: Final = 10**9


class Pipeline:
    """Sources and steps whose progress is kept in the runtime's store under `name`.

    `lease` is how many seconds this process may be silent before its jobs and appends are given
    up for lost. A process may declare any part of a pipeline; that removes nothing.
    """

    def __init__(self, runtime: Runtime, name: str, *, lease: float = 30) -> None:
        _check_name("pipeline", name)
        if type(lease) is bool or not isinstance(lease, int | float) or not 0 < lease < math.inf:
            raise ConfigError(
                f"lease={lease!r} of pipeline {name!r} is not a time. Give seconds, more than 0."
            )
        self.name = name
        self._lease_seconds = lease
        self._store = LedgerStore(runtime, name)
        self._sources: dict[str, Source] = {}
        self._steps: dict[str, Step] = {}
        runtime.host.state.setdefault("spans", {})[name] = self

    def source(self, name: str) -> Source:
        """Name an input that is produced elsewhere: by appends, or by another process's step."""
        _check_name("source", name)
        if name in self._steps:
            raise ConfigError(
                f"{name!r} is already a step of pipeline {self.name!r}. Use that step as the "
                "input, or give the source another name."
            )
        return self._sources.setdefault(name, Source(self._store, name, self._lease_seconds))

    def step(
        self,
        *,
        inputs: Iterable[Source | Step],
        grain: Grain,
        tz: str | ZoneInfo = "UTC",
        lookback: int = 0,
        batch: int = 1,
        version: str | int | None = None,
        name: str | None = None,
    ) -> Callable[[Callable[[Span], object]], Step]:
        """Declare the decorated function as a step, and record its definition in the store.

        It is given one period of `grain` in `tz`, or up to `batch` in a row, and may read its
        inputs from `lookback` periods before. A change to `inputs`, `grain`, `tz`, `lookback` or
        `version` runs everything again; a change to the code does not.
        """
        check_grain(grain)
        _check_count("lookback", lookback, least=0)
        _check_count("batch", batch, least=1)
        if not isinstance(version, str | int | None):
            raise ConfigError(f"version={version!r} cannot be compared. Give a str or an int.")
        definition = Definition(
            self._input_names(inputs),
            grain,
            str(tz),
            lookback,
            None if version is None else str(version),
        )
        calendar(grain, definition.tz)

        def declare(function: Callable[[Span], object]) -> Step:
            step_name = _step_name(function, name)

            def define(ledger: Ledger) -> None:
                ledger.define(step_name, definition)  # first, for a cycle is the better message
                if step_name in self._steps or step_name in self._sources:
                    raise ConfigError(
                        f"Pipeline {self.name!r} already has a source or step called "
                        f"{step_name!r}. Give this step another name with name=."
                    )

            self._store.update(define)
            step = Step(self._store, step_name, function, definition, batch)
            self._steps[step_name] = step
            return step

        return declare

    def work(
        self,
        *,
        until_idle: bool = True,
        stop: threading.Event | None = None,
        progress: Callable[[Report], object] | None = None,
    ) -> Report:
        """Run the jobs of the steps declared here, one at a time, on this thread.

        With `until_idle`, return when nothing can start now. Without, wait for more until
        interrupted or until the runtime closes. Setting `stop` ends either between two jobs.
        `progress` is handed the report after each job.
        """
        self._store.runtime.host.refuse_wait("work")
        worker = Worker(
            self._store, self._steps, self._lease_seconds, stop or threading.Event(), progress
        )
        if until_idle:
            worker.work_until_idle()
        else:
            with suppress(KeyboardInterrupt):
                worker.work_until_stopped()
        return worker.report

    def rewind(self, step: Step | Source | str, span: Span) -> list[Span]:
        """Run a step again wherever it has run in the span, and return those periods.

        Steps downstream follow. Given a source, do the same for every step that reads it.
        """
        name = step if isinstance(step, str) else self._input_names([step])[0]
        intervals = to_intervals(span)

        def rewind(ledger: Ledger) -> list[Span]:
            if name not in ledger.tracks and name not in self._sources:
                known = ", ".join(sorted({*ledger.tracks, *self._sources})) or "none"
                raise ConfigError(
                    f"Pipeline {self.name!r} has no step or source {name!r}. It has: {known}."
                )
            return to_spans(ledger.rewind(name, intervals), ledger.track(name).zone)

        return self._store.update(rewind)

    def status(self) -> Status:
        """The timeline of every source and step in the store, inputs first, as JSON-ready data."""
        ledger = self._store.view(reclaim=True)
        for name in self._sources:
            ledger.track(name)
        replaced = {
            name
            for name, step in self._steps.items()
            if ledger.track(name).definition != step._definition
        }
        timelines = [timeline(ledger, n, stood_down=n in replaced) for n in ledger.in_order()]
        return Status(pipeline=self.name, timelines=timelines)

    def _input_names(self, inputs: Iterable[Source | Step]) -> tuple[str, ...]:
        if isinstance(inputs, str) or not isinstance(inputs, Iterable):
            raise ConfigError(f"inputs={inputs!r} is not a list. Write inputs=[source, step].")
        names = set()
        for each in inputs:
            if not isinstance(each, Source | Step) or each._store.pipeline != self.name:
                raise ConfigError(
                    f"{each!r} is not a source or step of pipeline {self.name!r}. "
                    "Use what its source() or step() returned."
                )
            names.add(each.name)
        if not names:
            raise ConfigError("A step with no inputs would never run. Give inputs=[source].")
        return tuple(sorted(names))


def pipelines(runtime: Runtime) -> list[Pipeline]:
    """The pipelines declared on a runtime: for each name, the latest."""
    return list(runtime.host.state.get("spans", {}).values())


def _step_name(function: Callable[[Span], object], given: str | None) -> str:
    lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if not callable(function) or any(is_lazy(function) for is_lazy in lazy):
        raise ConfigError(
            f"{function!r} cannot be a step: calling it must do the work. Use a plain function "
            "of one span, with asyncio.run() inside it if need be."
        )
    name = getattr(function, "__name__", "<lambda>") if given is None else given
    if name == "<lambda>":
        raise ConfigError(f"{function!r} has no name to keep its progress under. Give name=.")
    _check_name("step", name)
    return name


def _check_name(kind: str, name: object) -> None:
    if not isinstance(name, str) or not 0 < len(name) <= _MAX_NAME_LENGTH or not name.isprintable():
        raise ConfigError(
            f"{name!r} cannot name a {kind}. Use 1 to {_MAX_NAME_LENGTH} printable characters."
        )


def _check_count(option: str, value: object, *, least: int) -> None:
    if type(value) is not int or not least <= value <= _MAX_PERIODS:
        raise ConfigError(
            f"{option}={value!r} is not a number of periods. "
            f"Give a whole number from {least} to {_MAX_PERIODS:,}."
        )
