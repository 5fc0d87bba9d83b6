"""The node `radflow`. It only wires the parts together; docs/node.md describes it from outside.

Packets pass from `EventSubscriber` to `Inference`, and estimates from there to `Outputs`.
"""

from __future__ import annotations

import gc
import logging
import sys
import time
from collections import Counter
from collections.abc import Sequence

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_srvs.srv import Trigger

from radflow_ros.errors import RadflowError
from radflow_ros.io.codecs.messages import warm_up as warm_up_decoders
from radflow_ros.io.codecs.standard_messages import typestore
from radflow_ros.ros.flow_node.calibration import Calibration
from radflow_ros.ros.flow_node.diagnostics import REPORT_SECONDS, Diagnostics, summary
from radflow_ros.ros.flow_node.discovery import Discovery, Source
from radflow_ros.ros.flow_node.frames import Frames
from radflow_ros.ros.flow_node.health import Health
from radflow_ros.ros.flow_node.inference import Inference
from radflow_ros.ros.flow_node.outputs import Outputs
from radflow_ros.ros.flow_node.subscriber.event_subscriber import EventSubscriber
from radflow_ros.ros.parameter_files import with_files_readdressed
from radflow_ros.ros.parameters import Parameters, described
from radflow_ros.ros.process import beside, ending_quietly, is_remapped, ros_node, spin_until_signalled
from radflow_ros.settings import NodeSettings, default_frame_id

_USAGE = "flow_node [--ros-args [-r events:=TOPIC] [-p NAME:=VALUE]... [--params-file FILE]]"
_WATCH_SECONDS = 0.25
_SILENCE_SECONDS = 3.0


class FlowNode:
    """Makes `node` a flow node. A context manager: the node may spin inside it."""

    def __init__(self, node: Node, ros_args: Sequence[str]) -> None:
        self._node = node
        self._parameters = Parameters(node, NodeSettings)
        self._health = Health(node.get_logger())
        self._calibration = Calibration(self._parameters.settings.calibration, self._health)
        self._frames = Frames(node, given=is_remapped(node, "image_raw", ros_args))
        self._outputs = Outputs(node, self._parameters, self._calibration, self._frames, self._health)
        self._diagnostics = Diagnostics(node, self._health)
        with self._diagnostics.meanwhile("loading the model"):
            self._inference = Inference(
                self._parameters, self._outputs, self._health, default_frame_id(node.get_namespace())
            )
        self._discovery = Discovery(node, given=is_remapped(node, "events", ros_args))
        self._camera_info_is_given = is_remapped(node, "camera_info", ros_args)
        self._subscriber: EventSubscriber | None = None

        node.create_service(Trigger, "~/reset", self._reset)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # ROS time stands still while a bag is paused.
        node.create_timer(_WATCH_SECONDS, self._watch, clock=steady)
        node.create_timer(REPORT_SECONDS, self._report, clock=steady)

    def __enter__(self) -> FlowNode:
        log, model = self._node.get_logger(), self._inference.model
        log.info(f"starting {model.network} in {model.precision} on {model.device}; a first start compiles for a while")
        with self._diagnostics.meanwhile("compiling"):
            warm_up_decoders()
            typestore()
            self._discovery.look(None)  # A topic is chosen at the second look, so take the first one now.
            self._inference.warm_up()
            self._outputs.warm_up()
        self._inference.start()
        gc.freeze()  # A full collection over all these objects would hold up several estimates.
        self._started_at = time.monotonic()
        log.info("ready")
        return self

    def __exit__(self, *_: object) -> None:
        if self._subscriber is not None:
            self._subscriber.close()
        self._inference.stop()
        if self._health.totals["packets"]:
            self._node.get_logger().info(summary(self._health.totals, self._drops))

    @property
    def _source(self) -> Source | None:
        return None if self._subscriber is None else self._subscriber.source

    @property
    def _drops(self) -> Counter[str]:
        return self._health.drops.copy() + self._inference.estimator_drops

    @property
    def _silent_seconds(self) -> float:
        return time.monotonic() - (self._started_at if self._subscriber is None else self._subscriber.heard_at)

    def _watch(self) -> None:
        """Follow the ROS graph: a driver may start late, end, or come back with another topic or type."""
        self._outputs.watch()
        try:
            source = self._discovery.look(self._source)
            if source is not None and source != self._source:
                self._listen(source)
            self._frames.follow(source.topic if source and self._outputs.is_previewing else None)
        except RadflowError as error:
            self._health.begin("source", str(error), is_error=True)
            return
        if self._silent_seconds < _SILENCE_SECONDS:
            self._health.end("source")
        else:
            self._health.begin("source", self._discovery.explain_silence(self._source))
        if self._source and self._silent_seconds > _WATCH_SECONDS and not self._discovery.is_published(self._source):
            self._inference.flush()

    def _listen(self, source: Source) -> None:
        if self._subscriber is not None:
            self._subscriber.close()
            self._subscriber = None
            self._inference.reset()
        camera_info = "camera_info" if self._camera_info_is_given else beside(source.topic, "camera_info")
        self._calibration.follow(source.topic, self._node.resolve_topic_name(camera_info))
        self._subscriber = EventSubscriber(
            self._node, source, self._parameters, self._calibration, self._inference, self._health
        )
        self._node.get_logger().info(f"listening to {source.topic} ({source.type_name})")

    def _report(self) -> None:
        source, size, model = self._source, self._inference.size, self._inference.model
        if size is None or self._silent_seconds > REPORT_SECONDS:
            state = "waiting for events"
        elif self._outputs.is_compiling:
            state = "estimating, and compiling odometry"
        else:
            state = "estimating" if self._outputs.wanted else "waiting for a subscriber"
        facts = {
            "state": state,
            "topic": source.topic if source else "",
            "type": source.type_name if source else "",
            "encoding": self._subscriber.encoding if self._subscriber else "",
            "size": "{}x{}".format(*size) if size else "",
            "model": model.network,
            "device": model.device,
            "precision": model.precision,
        }
        self._diagnostics.publish(facts, self._drops)

    def _reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._inference.reset()
        response.success, response.message = True, "the next estimate starts afresh"
        return response


def main() -> None:
    ros_args = sys.argv[1:]
    if {"-h", "--help"} & set(ros_args):
        print(
            f"usage: {_USAGE}\n\nPublish the optical flow of an event camera.\n\nparameters:\n{described(NodeSettings)}"
        )
        return
    if ros_args and ros_args[0] != "--ros-args":
        raise RadflowError(f"{ros_args[0]} is not understood; the usage is {_USAGE}")
    logging.getLogger("radflow_ros").setLevel(logging.WARNING)  # The node says the rest through ROS's log.
    with (
        ending_quietly(),
        with_files_readdressed(ros_args, "radflow", "flow_node", NodeSettings) as ros_args,
        ros_node("radflow", ros_args) as node,
        FlowNode(node, ros_args),
    ):
        spin_until_signalled(node)
