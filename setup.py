"""The build, for pip and for colcon alike."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "radflow_ros"
HERE = Path(__file__).resolve().parent  # `colcon build --symlink-install` runs a link to this file, elsewhere.
MANIFEST = ElementTree.parse(HERE / "package.xml").getroot()


def requirements(file):
    return [line for line in (HERE / file).read_text().splitlines() if line and not line.startswith("#")]


def shared(folder):
    """The folder's files go to share/radflow_ros, where both ROS and radflow_ros/resources.py look."""
    files = sorted((HERE / folder).glob("[!.]*"))
    return f"share/{NAME}/{folder}", [f"{folder}/{path.name}" for path in files if path.is_file()]


setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    maintainer=MANIFEST.findtext("maintainer"),
    maintainer_email=MANIFEST.find("maintainer").get("email"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        shared("config"),
        shared("config/studies"),
        shared("examples"),
        shared("launch"),
        *map(shared, ["models", "models/tiny", "models/small", "models/large"]),
    ],
    install_requires=requirements("requirements.txt"),
    extras_require={
        "odometry": requirements("requirements-odometry.txt"),
        "train": requirements("requirements-train.txt"),
        "test": ["pytest"],
    },
    entry_points={
        "console_scripts": [
            f"flow_node = {NAME}.cli.main:flow_node",
            f"odometry_node = {NAME}.cli.main:odometry_node",
            f"play = {NAME}.cli.main:play",
            f"radflow = {NAME}.cli.main:main",
            f"train = {NAME}.cli.main:train",
        ]
    },
    zip_safe=False,
)
