"""Python's collector of reference cycles, in the processes that belong to hpcgnn.

Importing this module makes collections rare. At their usual rate they take a quarter of the time
of importing torch or Ray. It acts on import because that is all that a Ray worker can be asked to
do before it imports Tune.
"""

import gc

gc.set_threshold(100_000)
