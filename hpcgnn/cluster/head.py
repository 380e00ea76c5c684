"""The process that `local.py` starts: it brings Ray up, runs the job and outlives nobody."""

import logging
import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from hpcgnn.cluster.local import RAY_FOLDER, Order, tear_down
from hpcgnn.errors import HpcgnnError

# Workers read graphs and write results themselves, so next to nothing passes through Ray.
_OBJECT_STORE_BYTES = 100 << 20


def main(caller: Connection, folder: Path) -> None:
    order: Order = caller.recv()
    threading.Thread(target=_end_with_caller, args=(caller, folder), daemon=True).start()
    _start_ray(order, folder)
    try:
        order.job(caller.send)
    except HpcgnnError as error:
        caller.send(error)
    caller.send(None)
    threading.Event().wait()


def _start_ray(order: Order, folder: Path) -> None:
    import ray

    ray.init(
        address="local",
        num_cpus=order.machine.cpus,
        num_gpus=order.machine.gpus,
        object_store_memory=_OBJECT_STORE_BYTES,
        include_dashboard=False,
        runtime_env={"env_vars": {"HOME": order.home}},
        log_to_driver=order.verbose,
        logging_level=logging.INFO if order.verbose else logging.WARNING,
        _memory=order.machine.memory,
        _temp_dir=str(folder / RAY_FOLDER),
    )


def _end_with_caller(caller: Connection, folder: Path) -> None:
    """The caller sends nothing more, so this wakes only if it dies, as by `kill -9`."""
    with suppress(EOFError, OSError):
        caller.recv()
    tear_down(os.getpid(), folder)
    os._exit(1)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])), Path.cwd())
