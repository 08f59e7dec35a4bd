"""Fast, exact statistics, distances and density on a SYCL-style queue runtime.

NumPy input gives NumPy output and blocks. `quernel.Array` input gives an `Array` at once, and runs
on that array's queue. Every function that computes also takes `queue=` and `depends=`.
"""

import atexit as _atexit
import typing as _typing

from quernel import _native
from quernel import registry as registry
from quernel._array import Array as Array
from quernel._constants import *
from quernel._correlate import *
from quernel._counts import *
from quernel._covariance import *
from quernel._creation import *
from quernel._density import *
from quernel._distances import *
from quernel._elementwise import *
from quernel._indexing import *
from quernel._matrix import *
from quernel._moments import *
from quernel._native import Device as Device
from quernel._native import Event as Event
from quernel._native import Queue as Queue
from quernel._native import Trace as Trace
from quernel._native import __version__ as __version__
from quernel._native import default_queue as default_queue
from quernel._native import devices as devices
from quernel._order import *
from quernel._reductions import *

if _typing.TYPE_CHECKING:
    from quernel._kernel_density import KernelDensity as KernelDensity
else:

    def __getattr__(name: str) -> object:
        # It imports scikit-learn if that is installed, which takes far longer than all the rest.
        if name == "KernelDensity":
            from quernel._kernel_density import KernelDensity

            return KernelDensity
        raise AttributeError(f"module 'quernel' has no attribute {name!r}")


for _name in Array.__annotations__.keys() & globals().keys():
    setattr(Array, _name, globals()[_name])

_atexit.register(_native.stop_host_tasks)
