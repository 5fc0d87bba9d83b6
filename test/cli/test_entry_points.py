import sys

import pytest

from radflow_ros.cli import main


def failure(capsys, entry, arguments):
    with pytest.raises(SystemExit) as end:
        entry(arguments)
    (line,) = capsys.readouterr().err.splitlines()
    return end.value.code, line


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "COMMAND"),
        (["flwo"], 2, "invalid choice"),
        (["flow"], 2, "INPUT"),
        (["info", "absent.bag"], 1, "absent"),
    ],
)
def test_mistakes_are_one_line(capsys, arguments, status, cause):
    code, line = failure(capsys, main.main, arguments)
    assert code == status
    assert cause in line


def test_ros_arguments_are_set_aside(capsys):
    arguments = ["info", "--ros-args", "-r", "__node:=a", "--", "absent.bag", "--ros-args", "-p", "b:=1"]
    assert failure(capsys, main.main, arguments) == failure(capsys, main.main, ["info", "absent.bag"])


@pytest.mark.parametrize(("module", "advice"), [("torch", "[train]"), ("rclpy", "ROS 2"), ("numba", "colcon build")])
def test_a_missing_module_says_how_to_install_it(capsys, monkeypatch, module, advice):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(main, "import_module", lambda _: __import__(module))
    _, line = failure(capsys, main.train, [])
    assert module in line
    assert advice in line
