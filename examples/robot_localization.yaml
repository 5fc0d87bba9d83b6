# Fuses the camera's angular velocity:
#   ros2 run robot_localization ekf_node --ros-args --params-file robot_localization.yaml
# TF must lead from base_link to the twist's frame, which is optical: x right, y down, z forward. For a camera that
# looks ahead, and whose driver names no frame:
#   ros2 run tf2_ros static_transform_publisher --frame-id base_link --child-frame-id event_camera_optical_frame \
#       --roll -1.5708 --yaw -1.5708
ekf_filter_node:
  ros__parameters:
    frequency: 60.0
    odom_frame: odom
    base_link_frame: base_link
    world_frame: odom

    twist0: radflow/twist
    twist0_queue_size: 10
    # With a rangefinder on radflow/range, switch the third row on too.
    twist0_config: [false, false, false,   # position
                    false, false, false,   # orientation
                    false, false, false,   # linear velocity
                    true,  true,  true,    # angular velocity
                    false, false, false]   # acceleration
