# Every parameter of the flow node, at its default. Pass your own copy with `params:=FILE`.
# Those marked "live" can be changed with `ros2 param set`; the others are read at start.
/**:
  ros__parameters:
    # Estimates per second of sensor time, 0.1 to 1000. Live.
    rate: 60.0

    # Give flow at every pixel, also where there is no evidence for it. Otherwise such pixels are NaN. Live.
    dense: false

    # tiny, small, large or the path of an exported model.onnx. Empty for small on a CPU, and large on a GPU.
    model: ""

    # Where the network runs: auto, cpu, cuda or tensorrt. Only auto ever falls back to the CPU.
    device: auto

    # A window with more events is thinned to this many, 1000 to 4000000. Live.
    max_window_events: 200000

    # Sensor size in pixels, for a driver that sends 0. With 0 here, the size comes from the messages or camera_info.
    width: 0
    height: 0

    # Clock of the outputs' stamps. sensor: the events' own, which drivers also use for their IMU.
    # host: that of the header stamps, for a camera whose clock is not ROS time.
    stamp: sensor

    # Frame of the outputs: x right, y down, z forward. Empty for the events' own, or else event_camera_optical_frame.
    frame_id: ""

    # Size of the images and of camera_info, against the sensor's: 0.05 to 1. Flow is in the images' own pixels. Live.
    output_scale: 1.0

    # Path of a calibration: ROS YAML, Kalibr camchain, DSEC's YAML or calib.txt. Empty for the driver's camera_info.
    # Tracks, twist and the flow for PX4 need one or the other.
    calibration: ""

    # Whose channels the tracks have: vins-fusion, vins-mono or esvio.
    tracks_layout: vins-fusion

    # Frames of tracks per second of sensor time, 1 to 1000, and at most `rate`. Live.
    tracks_rate: 15.0

    # Seconds added to the tracks' stamps, to match an outside IMU: Kalibr's timeshift_cam_imu. Live.
    time_offset: 0.0
