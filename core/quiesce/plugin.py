"""What plugins build on. The built-in ones use nothing else."""

from quiesce._addresses import RESULTS, Address
from quiesce._blocks import Detached
from quiesce._handles import NodeHandle
from quiesce._host import Host
from quiesce._leases import Lease
from quiesce._subscriptions import Change
from quiesce._values import ABSENT
from quiesce._values import UNLOADED as UNKNOWN
from quiesce._views import Reading, Transaction
from quiesce._waits import Service
from quiesce.events.backlog import Backlog, Ticket
from quiesce.events.event import Event
from quiesce.events.watcher import Watcher

__all__ = [
    "ABSENT",
    "RESULTS",
    "UNKNOWN",
    "Address",
    "Backlog",
    "Change",
    "Detached",
    "Event",
    "Host",
    "Lease",
    "NodeHandle",
    "Reading",
    "Service",
    "Ticket",
    "Transaction",
    "Watcher",
]
