"""The process that the supervisor starts: it brings Ray up, runs the driver and outlives nobody."""

import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from hpcgnn.cluster.sandbox import tear_down
from hpcgnn.cluster.starts import Setup
from hpcgnn.cluster.supervisor import DONE, STARTED, STOP, ChildConfig, Crashed
from hpcgnn.errors import HpcgnnError
from hpcgnn.streams import outlive_readers


def main(caller: Connection) -> None:
    import_module("hpcgnn.collector")
    outlive_readers()
    config: ChildConfig = caller.recv()
    stop = threading.Event()
    listener = threading.Thread(target=_listen, args=(caller, stop, config.folders), daemon=True)
    listener.start()
    try:
        modules = ["hpcgnn.cluster.driver"] if config.driver else []
        setup = Setup(Path.cwd(), config.home, config.verbose, caller.send, modules)
        is_alive = config.start.start(setup)
        caller.send(STARTED)
        if config.driver:
            config.driver(caller.send, stop)
        while is_alive and is_alive():
            time.sleep(0.5)
        caller.send(DONE)
    except HpcgnnError as error:
        caller.send(error)
    except Exception as error:
        traceback.print_exc()
        with suppress(OSError):
            caller.send(Crashed(f"{type(error).__name__}: {error}".strip().splitlines()[0]))
        # The fault may be that the caller has gone. The listener then has work to finish.
        listener.join(timeout=2)
        os._exit(1)
    listener.join()


def _listen(caller: Connection, stop: threading.Event, folders: list[Path]) -> None:
    """If the caller dies, as by `kill -9`, its clean-up is done from here."""
    with suppress(EOFError, OSError):
        while caller.recv() == STOP:
            stop.set()
    tear_down(os.getpid(), folders)
    os._exit(1)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
