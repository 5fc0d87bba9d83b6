"""What the node compiles, and what it says meanwhile."""

from rig import MS, SIZE, later, moving, shows

# isort: split
from geometry_msgs.msg import TwistWithCovarianceStamped
from sensor_msgs.msg import CameraInfo

SLOW = """
import os, time
from radflow_ros.ros.flow_node import outputs
def slow(warm_up, name):
    def run():
        print("compiling", name, flush=True)
        while not os.path.exists(f"{folder}/{name}"):
            time.sleep(0.02)
        warm_up()
    return run
outputs.warm_up_preview = slow(outputs.warm_up_preview, "preview")
outputs.warm_up_odometry = slow(outputs.warm_up_odometry, "odometry")
"""


def test_diagnostics_come_while_it_compiles_and_odometry_waits_until_it_is_wanted(rig):
    camera, node = rig.camera(), rig.flow_node(prelude=f"folder = {str(rig.folder)!r}{SLOW}", model="tiny")
    rig.status(lambda status, values: values["state"] == "compiling")
    assert not camera.get_subscription_count()  # so that a player waits
    (rig.folder / "preview").touch()
    flows, info = rig.outputs(), rig.camera("camera_info", CameraInfo)
    rig.connected(camera)
    rig.until(info.get_subscription_count)
    info.publish(CameraInfo(width=SIZE[0], height=SIZE[1], k=[150.0, 0.0, 80.0, 0.0, 150.0, 60.0, 0.0, 0.0, 1.0]))
    assert shows(rig.stream(camera, flows, moving())[-1])
    assert "compiling odometry" not in node.log

    twists = rig.outputs("twist", TwistWithCovarianceStamped)
    assert rig.status()[1]["model"] == "tiny"
    assert shows(rig.stream(camera, flows, later(moving(), 300 * MS))[-1])
    rig.until(lambda: "compiling odometry" in node.log)
    assert not twists
    (rig.folder / "odometry").touch()
    rounds = iter(range(2, 1000))
    rig.until(lambda: rig.stream(camera, flows, later(moving(), next(rounds) * 300 * MS)) and twists)
