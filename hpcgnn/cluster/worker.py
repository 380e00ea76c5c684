"""A run inside a Ray worker, which is the only process of a launch that needs torch."""

import socket
import traceback
from collections.abc import Callable

from hpcgnn.cluster.signals import reporting
from hpcgnn.environment import fast_path_set
from hpcgnn.plan.request import RunRequest
from hpcgnn.shortages import limits_behind
from hpcgnn.store.failures import Failure, Outcome
from hpcgnn.store.run_environment import RunEnvironment
from hpcgnn.train.plug_ins import described


def execute_in_worker(
    request: RunRequest, env: RunEnvironment, fast_path: bool, report: Callable[[int], None]
) -> Outcome:
    try:
        from hpcgnn.execute import execute
    except Exception as error:  # as on a node that lacks one of CUDA's libraries
        cause = f"{socket.gethostname()} cannot load the training code. {described(error)}"
        cause = " ".join([cause, *limits_behind(error)])
        return Failure.record(env.store, request, "error", cause, traceback.format_exc())
    with fast_path_set(fast_path):
        return execute(request, env, reporting(report))
