import contextlib
import textwrap

import numpy as np
import pytest
from exact_flow import BARREL, FISHEYE
from hypothesis import given
from hypothesis import strategies as st

from radflow_ros.errors import RadflowError
from radflow_ros.odometry.calibration import CalibrationFile, camera_from_info, load_calibration
from radflow_ros.odometry.camera import Camera

SIZE = (346, 260)
CAMERA = Camera(SIZE, 220.5, 221.5, 170.0, 131.0, "plumb_bob", (-0.3, 0.1, 1e-05, -0.002, 0.0))
TEXT = "220.5 221.5 170 131 -0.3 0.1 1e-05 -0.002 0.0\n"
ROS = """image_width: 346
image_height: 260
camera_matrix:
  rows: 3
  cols: 3
  data: [220.5, 0, 170, 0, 221.5, 131, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  data: [-0.3, 0.1, 1e-05, -0.002]
"""
KALIBR_CAMERA = """cam{}:
  camera_model: pinhole
  intrinsics: [220.5, 221.5, {}, 131]
  distortion_model: radtan
  distortion_coeffs: [-0.3, 0.1, 1e-05, -0.002]
  resolution: [346, 260]
  rostopic: /davis/{}/image_raw
"""
KALIBR = KALIBR_CAMERA.format(0, 170, "left") + KALIBR_CAMERA.format(1, 180, "right")
VINS = """%YAML:1.0
---
model_type: PINHOLE
image_width: 346
image_height: 260
distortion_parameters: {k1: -0.3, k2: 0.1, p1: 1e-05, p2: -0.002}
projection_parameters: {fx: 220.5, fy: 221.5, cx: 170, cy: 131}
"""
RIG = """cameras:
- camera:
    label: dvs
    image_height: 260
    image_width: 346
    type: pinhole
    intrinsics: {cols: 1, rows: 4, data: [220.5, 221.5, 170, 131]}
    distortion:
      type: radial-tangential
      parameters: {cols: 1, rows: 4, data: [-0.3, 0.1, 1e-05, -0.002]}
"""
# One mount, as each tool writes it: the IMU is turned by a quarter about the optical axis.
T_CAM_IMU = np.array([[0, -1, 0, 0.01], [1, 0, 0, 0.02], [0, 0, 1, -0.03], [0, 0, 0, 1]])
KALIBR_IMU = KALIBR.replace("cam1:", f"  T_cam_imu: {T_CAM_IMU.tolist()}\n  timeshift_cam_imu: -0.004\ncam1:")
RIG_IMU = RIG + "  T_B_C: {cols: 4, rows: 4, data: [0, 1, 0, -0.02, -1, 0, 0, 0.01, 0, 0, 1, 0.03, 0, 0, 0, 1]}\n"
VINS_IMU = f"""{VINS}extrinsicRotation: !!opencv-matrix {{data: [0, 1, 0, -1, 0, 0, 0, 0, 1]}}
extrinsicTranslation: !!opencv-matrix {{data: [-0.02, 0.01, 0.03]}}
td: -0.004
"""


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("calibration") / "calib"

    def load(content, size=SIZE, source="", name=""):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_calibration(f"{path}{name}", size, source)

    return load


@pytest.mark.parametrize(
    "content",
    [
        ROS,
        KALIBR,
        TEXT,
        VINS,
        RIG,
        RIG.replace("dvs", "standard").replace("170", "180") + RIG.removeprefix("cameras:\n"),
        KALIBR.upper(),
        f"T_cam0_lidar: {np.eye(4).tolist()}\n{KALIBR_IMU}",
        TEXT.replace(" ", "\t").replace(".", ","),
        '"' + TEXT.strip().replace(" ", '","') + '",,\n,,,\n',
        TEXT.replace(" ", "\n"),
        "DAVIS 346 2024\n" + TEXT,
        "\ufeff" + ROS.replace("\n", "\r\n"),
        "%YAML:1.0\n---\n" + ROS.replace("camera_matrix:", "camera_matrix: !!opencv-matrix").replace("  ", "\t"),
        "My camera, 2 March\n\n" + TEXT.replace(" ", ", "),
        TEXT.replace(" ", ";").replace(".", ","),
        "cx cy fx fy k1 k2 p1 p2\n170 131 220.5 221.5 -0.3 0.1 1e-05 -0.002",
        "# fx fy cx cy k1 k2 p1 p2 k3\n" + TEXT + "346 260\nradtan\n",
    ],
)
def test_every_form_gives_the_same_camera(load, content):
    assert load(content) == CAMERA


def test_a_stereo_pairs_camera_follows_the_topic_or_its_name(load):
    assert load(KALIBR, source="/davis/right/events").cx == 180
    assert load(KALIBR, source="/davis/left/events", name=":cam1").cx == 180
    with pytest.raises(RadflowError, match="FILE:cam1"):
        load(KALIBR.replace("left", "a").replace("right", "b"), source="/rig/right/events")
    with pytest.raises(RadflowError, match="it has cam0, cam1"):
        load(KALIBR, name=":cam2")


def test_a_vins_fisheye_is_equidistant(load):
    fisheye = VINS.replace("PINHOLE", "KANNALA_BRANDT").split("distortion_parameters")[0]
    fisheye += "projection_parameters: {k2: -0.05, k3: 0.01, k4: -0.05, k5: 0.02, mu: 226, mv: 224, u0: 170, v0: 134}"
    assert load(fisheye) == FISHEYE
    with pytest.raises(RadflowError, match="'MEI' is not supported"):
        load(VINS.replace("PINHOLE", "MEI"))


@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_dsecs_event_camera_is_chosen_in_any_letter_case(load, case):
    frame, event = (
        KALIBR_CAMERA.format(number, cx, "left") + f"  camera_type: {case(kind)}\n"
        for number, cx, kind in [(0, 180, "frame"), (1, 170, "event")]
    )
    assert load("intrinsics:\n" + textwrap.indent(frame + event, "  ")) == CAMERA


@pytest.mark.parametrize(("content", "shift"), [(KALIBR_IMU, -0.004), (VINS_IMU, -0.004), (RIG_IMU, 0)], ids=range(3))
def test_every_form_gives_the_same_imu(tmp_path, content, shift):
    (tmp_path / "rig.yaml").write_text(content)
    file = CalibrationFile(tmp_path / "rig.yaml")
    for imu in (file.imu(), file.imu(SIZE, "/davis/left/events"), file.imu(None, "/davis/left/imu")):
        assert imu.T_cam_imu == pytest.approx(T_CAM_IMU)
        assert imu.time_shift == shift


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (KALIBR, "where the IMU is"),
        (TEXT, "where the IMU is"),
        (VINS_IMU + "estimate_extrinsic: 2", "where the IMU is"),
        (KALIBR_IMU.replace("-1.0", "1.0"), "rotation"),
        (KALIBR_IMU.replace("-0.03", "-30"), "metres"),
        (KALIBR_IMU.replace("-0.03", "nan"), "finite"),
        (KALIBR_IMU.replace(str(T_CAM_IMU.tolist()), str(T_CAM_IMU.T.tolist())), "row by row"),
        (KALIBR_IMU.replace("-0.004", "[]"), "one number"),
        (KALIBR_IMU.replace("346", "752", 1), "FILE:cam1"),
    ],
    ids=range(9),
)
def test_a_missing_or_impossible_imu_is_named(tmp_path, content, cause):
    (tmp_path / "rig").write_text(content)
    with pytest.raises(RadflowError, match=cause):
        CalibrationFile(tmp_path / "rig").imu()


def test_a_drivers_zeros_or_made_up_values_are_no_calibration():
    made_up = [346, 0, 173, 0, 346, 130, 0, 0, 1]
    assert camera_from_info(SIZE, [0] * 9, "", []) is None
    assert camera_from_info(SIZE, made_up, "plumb_bob", [0] * 5) is None
    assert camera_from_info(SIZE, made_up, "plumb_bob", [-0.1, 0, 0, 0, 0]).fx == 346
    assert camera_from_info(SIZE, CAMERA.matrix.ravel(), "plumb_bob", CAMERA.distortion) == CAMERA


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ROS.replace("346", "640"), "640x260"),
        (ROS.replace("220.5", "0"), "uncalibrated"),
        (ROS.replace("220.5", "nan"), "finite"),
        (ROS.replace("plumb_bob", "fov"), "'fov' is not supported"),
        (ROS.replace("220.5, 0, 170, 0, 221.5, 131, 0, 0", "220.5, 0, 0, 0, 221.5, 0, 170, 131"), "row by row"),
        (ROS.replace("]", ""), "not valid YAML"),
        (KALIBR.replace("pinhole", "omni"), "'omni' is not supported"),
        (TEXT + "346 260", "equidistant"),
        ("1 2 3", "found 3 numbers"),
        ("220.5,221.5,170,131,,0.1,1e-05,-0.002,0", "empty cell"),
        (",221.5,170,131,-0.3,0.1,1e-05,-0.002,0", "empty cell"),
        (TEXT + "346 x 260", "cannot read"),
        ("n/a 221.5 170 131 -0.3 0.1 0 -0.002 0", "cannot read"),
        (b"\0" * 10, "not UTF-8"),
        (b" " * 300_000, "too large"),
    ],
    ids=range(15),
)
def test_refusals_name_the_cause_in_one_line(load, content, cause):
    with pytest.raises(RadflowError, match=cause) as refusal:
        load(content)
    assert "\n" not in str(refusal.value)


@given(
    st.sampled_from([ROS, KALIBR, TEXT, VINS, RIG]),
    st.integers(0, 250),
    st.integers(0, 30),
    st.text("-[]{}:,.e19 \n&*a", max_size=5),
)
def test_a_damaged_file_gives_a_camera_or_our_error(load, content, start, length, insert):
    with contextlib.suppress(RadflowError):
        camera = load(content[:start] + insert + content[start + length :])
        assert camera.size == SIZE
        assert np.isfinite([*camera.matrix.ravel(), *camera.distortion]).all()


def test_real_files(data, load):
    folder = data / "calibration"
    mvsec = load_calibration(folder / "mvsec_left.yaml", SIZE)
    assert (mvsec.lens, mvsec.fx, mvsec.distortion[3]) == ("equidistant", 226.38018519795807, 0.021500973881459395)
    assert load_calibration(folder / "dsec_zurich_city_04_a_left.yaml", (640, 480)).distortion[3:] == (0.00195639, 0)
    assert load_calibration(folder / "dsec_cam_to_cam.yaml", (640, 480)).cx == 342.4201113309635
    assert load_calibration(folder / "dsec_cam_to_cam.yaml", (640, 480), "a/right/events.h5").cx == 321.01081512281286
    ecd = data / "ecd_boxes_rotation" / "calib.txt"
    assert load_calibration(ecd, (240, 180)).distortion[0] == -0.368436311798
    with pytest.raises(RadflowError, match="another camera"):
        load_calibration(ecd, SIZE)
    unnamed_fisheye = (data / "mvsec_indoor_flying1" / "calib.txt").read_text()
    for content in (unnamed_fisheye, unnamed_fisheye.splitlines()[0]):
        with pytest.raises(RadflowError, match="equidistant"):
            load(content)
    assert load(unnamed_fisheye + "\nequidistant") == mvsec


def test_a_camera_made_by_hand_is_completed_and_checked():
    assert Camera([346, 260], 220.5, 221.5, 170, 131, "radtan", np.array([-0.3, 0.1, 1e-05, -0.002])) == CAMERA
    assert Camera.of(SIZE, CAMERA.matrix, "plumb_bob", np.array([CAMERA.distortion])) == CAMERA
    assert Camera(SIZE, 200, 200, 173, 130, "equidistant").normalised(np.array([[173.0, 130]])).tolist() == [[0, 0]]
    with pytest.raises(RadflowError, match="uncalibrated"):
        Camera(SIZE, 0, 0, 173, 130)


def test_lenses_follow_their_published_formulas():
    x, y = point = np.array([0.4, -0.3])
    k1, k2, p1, p2, _ = BARREL.distortion
    r2 = x * x + y * y
    tangential = [2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y]
    plumb_bob = point * (1 + k1 * r2 + k2 * r2**2) + tangential
    angle = np.arctan(0.5)
    fisheye = point / 0.5 * angle * np.polyval([*FISHEYE.distortion[::-1], 1], angle**2)
    for camera, bent in [(BARREL, plumb_bob), (FISHEYE, fisheye)]:
        pixel = bent * (camera.fx, camera.fy) + (camera.cx, camera.cy)
        assert camera.pixels(point[None])[0] == pytest.approx(pixel)
        assert camera.normalised(pixel[None])[0] == pytest.approx(point, abs=1e-6)
    assert np.isfinite(BARREL.normalised(np.array([[0.0, 0], [239, 179]]))).all()


def test_pixels_past_ninety_degrees_have_no_normalised_point():
    wide = Camera(SIZE, 100, 100, 173, 130, "equidistant", (0.0,) * 4)
    assert np.isnan(wide.normalised(np.array([[0.0, 0], [173, 0]]))[:, 0]).tolist() == [True, False]
