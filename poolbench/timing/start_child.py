"""The script that starts a timing process, under this interpreter or another.

Another interpreter has its own `poolbench`. So this package is imported under a second name, and a
change to the timing code is never mistaken for a change to a layer.
"""

import random
import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

if __name__ == "__main__":
    # Every process of one side would otherwise put its tensors at the same places in their pages,
    # and what that costs would look like a change that all pairs confirm.
    heap_shift = bytearray(2**20 + random.randrange(4096))
    spec = spec_from_file_location("poolbench_harness", Path(__file__).parents[1] / "__init__.py")
    assert spec and spec.loader
    sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    machine, pinning = (import_module(f"{spec.name}.{n}") for n in ("machine", "timing.pinning"))
    with machine.importing_quickly(), pinning.freeing_main_thread():
        child = import_module(f"{spec.name}.timing.child")
    child.serve_timer()
