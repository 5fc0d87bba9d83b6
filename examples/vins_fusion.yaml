%YAML:1.0
# VINS-Fusion on radflow's tracks, for a DAVIS346 and its own IMU. docs/odometry.md has the commands.
# Put your own calibration into body_T_cam0 and the IMU's noise.

imu: 1
num_of_cam: 1
imu_topic: "/davis/left/imu"
image0_topic: "/no_images"     # Frames would start VINS's own tracker beside ours.
image1_topic: "/no_images"
output_path: "/tmp/"

cam0_calib: "vins_camera.yaml"
image_width: 346
image_height: 260

# This first guess suits rpg_dvs_ros, which turns the IMU's axes into the camera's. libcaer_driver and dv-ros2 do not.
# With a real calibration, set estimate_extrinsic and estimate_td to 0: VINS is then more accurate.
estimate_extrinsic: 1
body_T_cam0: !!opencv-matrix
   rows: 4
   cols: 4
   dt: d
   data: [1, 0, 0, 0,
          0, 1, 0, 0,
          0, 0, 1, 0,
          0, 0, 0, 1]

multiple_thread: 1
use_gpu: 0
use_gpu_acc_flow: 0
use_gpu_ceres: 0

# Of VINS's own tracker, which stays idle.
max_cnt: 150
min_dist: 15
F_threshold: 1.0
show_track: 0
flow_back: 0

max_solver_time: 0.04
max_num_iterations: 8
keyframe_parallax: 10.0

acc_n: 0.2
gyr_n: 0.02
acc_w: 0.002
gyr_w: 0.0002
g_norm: 9.81

estimate_td: 1
td: 0.0
