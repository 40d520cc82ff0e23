"""What plugins build on. The built-in ones use nothing else."""

from quiesce._addresses import RESULTS, Address
from quiesce._blocks import Detached
from quiesce._clock import Clock
from quiesce._handles import NodeHandle
from quiesce._host import Cancellable, Host
from quiesce._leases import Lease
from quiesce._open import locate
from quiesce._subscriptions import Change
from quiesce._values import ABSENT
from quiesce._values import UNLOADED as UNKNOWN
from quiesce._views import Reading, Transaction
from quiesce._waits import Service
from quiesce.events.backlog import Backlog, Ticket
from quiesce.events.desk import Desk
from quiesce.events.event import Event
from quiesce.events.watcher import Watcher
from quiesce.partitions.declare import partitioned, return_type, row_type
from quiesce.partitions.fold import Fold
from quiesce.scheduler import node as _node

COMPILED: bool = not _node.__file__.endswith(".py")
"""Whether the core's hot path was compiled when it was installed."""

__all__ = [
    "ABSENT",
    "COMPILED",
    "RESULTS",
    "UNKNOWN",
    "Address",
    "Backlog",
    "Cancellable",
    "Change",
    "Clock",
    "Desk",
    "Detached",
    "Event",
    "Fold",
    "Host",
    "Lease",
    "NodeHandle",
    "Reading",
    "Service",
    "Ticket",
    "Transaction",
    "Watcher",
    "locate",
    "partitioned",
    "return_type",
    "row_type",
]
