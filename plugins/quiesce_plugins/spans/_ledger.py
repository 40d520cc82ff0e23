"""Every change to a pipeline's state. Nothing here touches a store, a lease or a clock."""

from collections.abc import Collection
from graphlib import CycleError as GraphCycleError
from graphlib import TopologicalSorter

from quiesce import ConfigError, CycleError
from quiesce_plugins.spans._intervals import EMPTY, Intervals
from quiesce_plugins.spans._records import Claim, Definition, Job, Note, Track


class Ledger:
    """One pipeline's tracks and live phantoms at the time `now`, changed in place."""

    def __init__(self, tracks: dict[str, Track], now: float) -> None:
        self.tracks = tracks
        self.phantoms: list[Note] = []
        self.now = now

    def track(self, name: str) -> Track:
        """A name with no record is a source that nothing has been appended to."""
        if name not in self.tracks:
            self.tracks[name] = Track()
        return self.tracks[name]

    def in_order(self) -> list[str]:
        """The names of all tracks, each after its inputs."""
        inputs = {
            name: track.definition.inputs if track.definition else ()
            for name, track in sorted(self.tracks.items())
        }
        return list(TopologicalSorter(inputs).static_order())

    def writing(self, source: str) -> Intervals:
        """Where appends to the source are in flight."""
        spans = EMPTY
        for phantom in self.phantoms:
            if phantom.track == source:
                spans |= phantom.span
        return spans

    def leases(self, notes: Collection[Note]) -> set[str]:
        """The leases that the claims, and the phantoms among the notes, depend on."""
        claimed = {claim.lease for track in self.tracks.values() for claim in track.claims.values()}
        return claimed | {note.id for note in notes if note.kind == "phantom"}

    def fold(self, notes: Collection[Note], lapsed: Collection[str]) -> None:
        """Take in the notes, and reclaim the phantoms and claims whose leases have lapsed."""
        # Any order is sound. This one does not depend on the notes' random ids.
        notes = sorted(notes, key=lambda note: (note.span.bounds, note.track, note.kind))
        phantoms = {note.id: note for note in notes if note.kind == "phantom"}
        for note in notes:
            if note.kind == "redo":
                self._redo(note)
            elif note.kind != "phantom":
                self._end_append(note, held_off=phantoms.pop(note.id, None) is not None)
        for phantom in phantoms.values():
            if phantom.id in lapsed:
                self._changed(phantom.track, phantom.span)
            else:
                self.phantoms.append(phantom)
        if lapsed:
            for track in self.tracks.values():
                for job, claim in list(track.claims.items()):
                    if claim.lease in lapsed:
                        track.backlog.add(track.claims.pop(job).periods, self.now)

    def claim(self, job: Job, lease: str) -> None:
        track = self.tracks[job.step]
        track.backlog.take(job.periods)
        track.claims[job.id] = Claim(job.periods, lease)
        track.touched |= job.periods

    def complete(self, job: Job) -> bool:
        """Publish the job's periods as a rewrite, or return False if its claim is gone."""
        track = self.track(job.step)
        if track.claims.pop(job.id, None) is None:
            return False
        track.published |= job.periods
        track.failures.clear(job.periods)
        self._changed(job.step, job.periods)
        return True

    def rewind(self, name: str, span: Intervals) -> Intervals:
        """Distrust whatever output the track has in the span, and return where that is."""
        track = self.track(name)
        doubted = span & track.touched
        if doubted and track.definition:
            doubted = track.definition.calendar.cover(doubted)
            self._owe(track, doubted)
            track.failures.end_backoff(doubted, self.now)
        elif doubted:
            self._changed(name, doubted)
        return doubted

    def define(self, name: str, definition: Definition) -> None:
        """Give a step a definition, unless it has that one or has had it before."""
        old = self.track(name)
        if definition == old.definition or definition in old.replaced:
            return
        if old.definition is None and old.touched:
            raise ConfigError(
                f"{name!r} is a source that has been appended to, so it cannot be a step. "
                "Give the step another name with name=."
            )
        # The old claims go with the old track, which fences their jobs.
        replaced = (*old.replaced, old.definition) if old.definition else ()
        new = self.tracks[name] = Track(definition=definition, replaced=replaced)
        self._refuse_cycle()
        for source in definition.inputs:
            self._input_changed(new, definition, self.track(source).touched)
        self._owe(new, definition.calendar.cover(old.touched))
        self._changed(name, old.touched)

    def _refuse_cycle(self) -> None:
        try:
            self.in_order()
        except GraphCycleError as error:
            raise CycleError(
                f"These steps would feed each other in a cycle: {' -> '.join(error.args[1])}. "
                "Remove one of those inputs."
            ) from None

    def _end_append(self, note: Note, *, held_off: bool) -> None:
        """Without its phantom, steps may have read the span half written: all of it changed."""
        track = self.track(note.track)
        only_new = note.kind == "new" and held_off
        self._changed(note.track, note.span - track.published if only_new else note.span)
        if note.kind != "torn":
            track.published |= note.span

    def _redo(self, note: Note) -> None:
        track = self.track(note.track)
        if track.definition is None:  # the store has lost the step; its next definition owes all
            return
        # A fenced job may be from an earlier definition, with other periods.
        self._owe(track, track.definition.calendar.cover(note.span))
        if track.claims.pop(note.id, None) and note.error is not None:
            track.failures.add(note.span, note.error, self.now)

    def _changed(self, name: str, span: Intervals) -> None:
        """The track's output in the span may be different now."""
        if not span:
            return
        self.track(name).touched |= span
        for reader in self.tracks.values():
            if reader.definition and name in reader.definition.inputs:
                self._input_changed(reader, reader.definition, span)

    def _input_changed(self, track: Track, definition: Definition, span: Intervals) -> None:
        if span:
            periods = definition.calendar.cover(span, definition.lookback)
            track.backlog.add(periods, self.now)
            track.reach = max(track.reach, definition.calendar.cover(span).end)
            track.failures.end_backoff(periods, self.now)

    def _owe(self, track: Track, periods: Intervals) -> None:
        """Make the periods due, whatever the inputs say."""
        if periods:
            track.backlog.add(periods, self.now)
            track.reach = max(track.reach, periods.end)
