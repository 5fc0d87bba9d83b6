# Each target installs what it needs into .venv. You need Python 3.10 to 3.13, make and a C++ compiler, and no ROS.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet

.PHONY: demo test lint ros

# The real player and node on a simulated drive, or on RECORDING=path (with SIZE=WxH, if the file states none).
# Leaves out/demo.mp4 and out/demo.png. Without RECORDING it also runs odometry in a room, and leaves out/trajectory.png.
demo: ros
	dev/ros --alone python dev/demo.py $${RECORDING:+"$$RECORDING" $${SIZE:+"--size=$$SIZE"}}

test: lint ros
	OMP_NUM_THREADS=1 dev/ros --alone pytest --numprocesses 2 --dist loadfile

lint: .venv/tools.done
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

ros: .venv/package.done .venv/ros.done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/package.done: setup.py requirements.txt requirements-odometry.txt | $(BIN)/python
	@echo "Installing radflow_ros into .venv"
	$(INSTALL) --editable '.[odometry]'
	@touch $@

.venv/tools.done: dev/requirements.txt requirements-train.txt | .venv/package.done
	$(INSTALL) --requirement dev/requirements.txt --requirement requirements-train.txt
	@touch $@

.venv/ros.done: dev/requirements-ros.txt $(wildcard dev/messages/*/msg/*.msg) | .venv/package.done
	@echo "Installing ROS 2 into .venv/ros"
	dev/install-ros
	@touch $@
