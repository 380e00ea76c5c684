"""A run inside a Ray worker, which is the only process of a launch that needs torch."""

import socket
import traceback
from collections.abc import Callable

from hpcgnn.cluster.signals import reporting
from hpcgnn.plan.job import Order
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.store.job_environment import JobEnvironment
from hpcgnn.train.plug_ins import described


def execute_here(order: Order, place: JobEnvironment, report: Callable[[int], None]) -> Outcome:
    try:
        from hpcgnn.execute import execute
    except Exception as error:  # as on a node that lacks one of CUDA's libraries
        cause = f"{socket.gethostname()} cannot load the training code. {described(error)}"
        return Failure.record(place.store, order, "error", cause, traceback.format_exc())
    return execute(order, place, reporting(report))
