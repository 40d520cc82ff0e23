"""The flow: what a transaction writes or returns gets the label of what it read."""

from collections import defaultdict

from quiesce import hookimpl
from quiesce.plugin import Address, Host, NodeHandle, Transaction
from quiesce_plugins.cfc._ceilings import Ceilings
from quiesce_plugins.cfc._clauses import PUBLIC, Label, unmet
from quiesce_plugins.cfc._labelling import split
from quiesce_plugins.cfc._marks import PLUGIN, Path, joined, joined_keys, of_result, rewritten


class Edit:
    """What a transaction did within one head or row, as arguments for `rewritten`."""

    __slots__ = ("paths", "reshaped", "shifted")

    def __init__(self) -> None:
        self.paths: dict[Path, None] = {}
        self.reshaped: dict[Path, None] = {}
        self.shifted: dict[Path, None] = {}


class Flow:
    """Registered once a space has a label."""

    probe_repeats = True

    def __init__(self, host: Host) -> None:
        self._host = host
        self._counters = host.counters
        self._checks_reads = False

    def start(self) -> None:
        self._host.register(self)
        for node in self._host.nodes():
            self.quiesce_node_registered(node)

    @hookimpl
    def quiesce_node_registered(self, node: NodeHandle) -> None:
        if not self._checks_reads and node.options.get("ceiling") is not None:
            self._checks_reads = True
            self._host.register(Ceilings(self._host))

    @hookimpl(tryfirst=True)
    def quiesce_cfc_probe(self, transaction: Transaction) -> bool | None:
        """Work out which annotations must change. None lets other plugins' probes be asked."""
        self._counters["cfc_probes"] += 1
        met = transaction.annotations(PLUGIN)
        label = joined(met)
        node = transaction.source_action
        result = None
        if node is not None and met and node.kind == "computation":
            keys = joined_keys(met)
            declassified = node.options.get("declassify")
            if declassified and not transaction.failed:
                label, keys = unmet(label, declassified), unmet(keys, declassified)
            result = of_result(label, keys)
        writes = transaction.writes
        changes = self._changes(transaction, writes, label) if writes else None
        if result is None and not changes:
            return None
        transaction.state[PLUGIN] = result, changes
        return True

    @hookimpl
    def quiesce_cfc_prepare(self, transaction: Transaction) -> None:
        result, changes = transaction.state.pop(PLUGIN, (None, None))
        if result is not None:
            transaction.annotate_result(PLUGIN, result)
        if changes:
            for entry, text in changes.items():
                self._host.annotate(PLUGIN, entry, text)
            transaction.renew_runs()

    def _changes(
        self, transaction: Transaction, writes: list[Address], label: Label
    ) -> dict[Address, str | None]:
        """The entries whose annotations these writes change, with the new ones."""
        host = self._host
        reshaped = transaction.reshaped if label else []
        deletes = transaction.deletes
        if len(writes) == 1 and not reshaped and not deletes:  # the usual case: one entry
            document, path = writes[0]
            if path or not host.annotated_keys(PLUGIN, document):
                entry, inner = split(document, path)
                old = host.annotation(PLUGIN, entry)
                new = rewritten(old, label, (inner,), (), ()) if old or label else None
                return {} if new == old else {entry: new}
        edits: defaultdict[Address, Edit] = defaultdict(Edit)
        for document, path in writes:
            entry, inner = split(document, path)
            edits[entry].paths[inner] = None
        for document, path in reshaped:
            entry, inner = split(document, path)
            edits[entry].reshaped[inner] = None
        for document, path in deletes:
            if path and type(path[-1]) is int:
                entry, inner = split(document, path[:-1])
                edits[entry].shifted[inner] = None
                edits[Address(document)].shifted[path[:-1]] = None  # its patterns reach into rows
        replaced = {document for document, path in writes if not path}
        for document in replaced:
            for key in host.annotated_keys(PLUGIN, document):
                edits[Address(document, (key,))].paths[()] = None
        changes: dict[Address, str | None] = {}
        for entry, edit in edits.items():
            # The head's label stands for every row of a document that was replaced.
            own = PUBLIC if entry.path and entry.document in replaced else label
            old = host.annotation(PLUGIN, entry)
            if old is not None or own:
                new = rewritten(old, own, (*edit.paths,), (*edit.reshaped,), (*edit.shifted,))
                if new != old:
                    changes[entry] = new
        return changes
