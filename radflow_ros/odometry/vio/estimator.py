"""The odometry as the node and the command see it: IMU samples and tracks in, poses out, through every restart."""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Callable

from radflow_ros.events.batch import NS_PER_S
from radflow_ros.odometry.calibration import ImuCalibration
from radflow_ros.odometry.camera import Array
from radflow_ros.odometry.vio.frame import Frame, Ids
from radflow_ros.odometry.vio.imu import ImuBuffer, ImuSample
from radflow_ros.odometry.vio.inertial import Estimate
from radflow_ros.odometry.vio.lost import NO_SCALE, NO_TRACKS, LostError
from radflow_ros.odometry.vio.origin import Origin
from radflow_ros.odometry.vio.run import PoseSink, Run
from radflow_ros.odometry.vio.start import Start
from radflow_ros.odometry.vio.tuning import TUNING

log = logging.getLogger(__name__)

_MAX_PENDING = 1000  # frames that wait for the IMU


class Odometry:
    """Add each stream in its own order of time. Tracks may come a little later than the IMU."""

    def __init__(
        self,
        mount: ImuCalibration,
        smoothed: PoseSink | None = None,
        warn: Callable[[str], object] = log.warning,
    ) -> None:
        """Give `smoothed` offline: it gets the pose at each IMU sample, with hindsight and from a longer window."""
        self.mount, self._smoothed, self._warn = mount, smoothed, warn
        self._patience = TUNING.offline_patience if smoothed else TUNING.patience
        self.restarts = 0
        self._imu: ImuBuffer | None = None
        self._pending: deque[Frame] = deque(maxlen=_MAX_PENDING)
        self._stage: Start | Run | None = None
        self._origin = Origin()
        self._may_rest = True
        self._failure = NO_TRACKS
        self._tracks_lag = 0.0  # seconds behind the IMU, when the newest came

    @property
    def obstacle(self) -> str:
        """Why there is no pose."""
        if self._imu is None:
            return "no IMU sample has come"
        if abs(self._tracks_lag) > self._patience:
            side = "behind" if self._tracks_lag > 0 else "ahead of"
            return f"the tracks are {abs(self._tracks_lag):.1f} s {side} the IMU: both must be on one clock, and prompt"
        return self._failure

    def add_imu(self, sample: ImuSample) -> bool:
        """Whether the sample was taken. One that is not finite, or a little out of order, is not."""
        if not math.isfinite(sample.gyro @ sample.gyro + sample.accel @ sample.accel):
            return False
        step = 0.0 if self._imu is None else (sample.t_ns - self._imu.newest.t_ns) / NS_PER_S
        if abs(step) > TUNING.imu_gap:
            self._advance(patience=0)
            self._restart(f"the IMU has a gap of {step:.2f} s" if step > 0 else f"time went back by {-step:.2f} s")
            self._imu = None
            if step < 0:  # A bag has looped, so its poses begin again too.
                self._origin = Origin()
        if self._imu is None:
            self._imu = ImuBuffer(sample)
        elif step > 0:
            self._imu.add(sample)
        else:
            return False
        self._advance(self._patience)
        return True

    def add_tracks(self, t_ns: int, ids: Ids, points: Array) -> None:
        """`t_ns` is on the camera's clock. `points` (N, 2) are undistorted and normalised."""
        frame = Frame.of(t_ns + round(self.mount.time_shift * NS_PER_S), ids, points)
        if self._pending and frame.t_ns < self._pending[-1].t_ns:
            self._pending.clear()
        self._pending.append(frame)
        if self._imu:
            self._tracks_lag = (self._imu.newest.t_ns - frame.t_ns) / NS_PER_S
            self._advance(self._patience)

    def estimate(self) -> Estimate | None:
        """At the newest IMU sample, or None while it is starting."""
        return self._origin.widened(self._stage.estimate()) if isinstance(self._stage, Run) else None

    def finish(self) -> None:
        """For the end of a recording: gives `smoothed` its last poses."""
        self._advance(patience=0)
        self._end_run()

    def _advance(self, patience: float) -> None:
        while (imu := self._imu) and (frame := self._next_keyframe(imu, patience)):
            try:
                self._add_keyframe(imu, frame)
            except LostError as error:
                self._restart(str(error))
            imu.forget_before(self._stage.oldest_ns if self._stage else frame.t_ns)

    def _next_keyframe(self, imu: ImuBuffer, patience: float) -> Frame | None:
        period_ns = round(TUNING.keyframe_seconds * NS_PER_S)
        due_ns = self._stage.frame.t_ns + period_ns if self._stage else imu.oldest_ns
        while self._pending and self._pending[0].t_ns < due_ns:
            self._pending.popleft()
        if self._pending and self._pending[0].t_ns <= min(imu.newest.t_ns, due_ns + 2 * period_ns):
            return self._pending.popleft()
        # A camera that sees no change sends nothing, so the IMU alone must drive the keyframes on.
        return Frame(due_ns) if imu.newest.t_ns - due_ns > patience * NS_PER_S else None

    def _add_keyframe(self, imu: ImuBuffer, frame: Frame) -> None:
        if self._stage is None:
            self._stage = Start(imu, frame, self._may_rest)
            return
        self._stage.add(frame)
        if isinstance(start := self._stage, Start) and start.is_ready:
            smoother = start.smoother(self.mount.T_cam_imu, self._origin)
            self._stage = Run(imu, start, smoother, self._smoothed)
            self._origin = self._origin.resumed(start.oldest_ns)

    def _restart(self, reason: str) -> None:
        if isinstance(self._stage, Run):
            last = self._origin.widened(self._stage.keyframe_estimate())
            cause = self.obstacle if reason == NO_TRACKS else reason
            self._warn(f"restarting at {last.t_ns / NS_PER_S:.2f} s: {cause}")
            self.restarts += 1
            self._origin = Origin.at(last)
        # In the dark, a steady velocity would pass for rest. So a camera last seen moving must show tracks to start.
        self._may_rest = reason not in (NO_TRACKS, NO_SCALE)
        self._failure = reason
        self._end_run()

    def _end_run(self) -> None:
        if isinstance(self._stage, Run):
            self._stage.finish()
        self._stage = None
