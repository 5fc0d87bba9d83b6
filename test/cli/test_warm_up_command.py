import subprocess
import sys

PROGRAM = """
import pkgutil, sys
from importlib import import_module
from numba.core.dispatcher import Dispatcher
import radflow_ros
from radflow_ros.cli.main import main

for name in ("events", "flow", "odometry", "render", "simulation", "io", "datasets"):
    for module in pkgutil.walk_packages(import_module(f"radflow_ros.{name}").__path__, f"radflow_ros.{name}."):
        import_module(module.name)
modules = [module for name, module in sys.modules.items() if name.startswith("radflow_ros.")]
kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
main(["warm-up"])
ready = {kernel.__name__ for kernel in kernels if kernel.signatures}
# One that only other kernels call is loaded as a part of them.
callers = {name for kernel in kernels for name in kernel.py_func.__code__.co_names}
print(len(ready) > 20, *{kernel.__name__ for kernel in kernels} - ready - callers)
"""


def test_it_compiles_every_kernel():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split() == ["True"]
