# Sourced by the scripts in this folder: the environment of the ROS 2 in .venv/ros.
# It lies beside the virtual environment's own packages, as /opt/ros would, so that nothing else sees it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$root/.venv/bin/python
prefix=$root/.venv/ros
packages=$(echo "$root"/.venv/lib/python3*)
packages=$prefix/lib/${packages##*/}/site-packages

libraries=$prefix/lib
for folder in "$packages"/ros_*.libs; do libraries+=:$folder; done

export PATH=$root/.venv/bin:$prefix/bin:$PATH
export PYTHONPATH=$packages${PYTHONPATH:+:$PYTHONPATH}
export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export AMENT_PREFIX_PATH=$prefix:$root/.venv${AMENT_PREFIX_PATH:+:$AMENT_PREFIX_PATH}
export CMAKE_PREFIX_PATH=$prefix
export RMW_IMPLEMENTATION=rmw_fastrtps_cpp
export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
