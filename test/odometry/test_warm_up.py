"""A kernel that is first compiled in the middle of a run stalls a robot's flow for seconds."""

import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from numba.core.dispatcher import Dispatcher
from radflow_ros import Events, FlowEstimator
from radflow_ros.evaluation.protocols.motion import run
from radflow_ros.flow import two_speeds
from radflow_ros.odometry.warm_up import warm_up
from radflow_ros.simulation.rigid import rotation_with_object

def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("radflow_ros.")]
    kernels = [value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)]
    return {(kernel.__name__, str(signature)) for kernel in kernels for signature in kernel.signatures}

shot = rotation_with_object((160, 120), 0.3, np.array([0.3, 0.5, 0]))
events = shot.clip.events()
events.x[::50] = events.y[::50] = 5  # a hot pixel
FlowEstimator((32, 32)).warm_up()
warm_up()
before = compiled()
found = run(shot.camera, [events])
assert found.twists and len(found.frames[-1].ids)
for factors in ([1 / 6], [5]):  # This scene would not call for a second window.
    two_speeds._promising_factors = lambda _: factors
    list(FlowEstimator(shot.camera.size).push(events))
print(*compiled() - before)
"""


def test_nothing_is_left_to_compile_after_warming_up():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).strip() == ""
