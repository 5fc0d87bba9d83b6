<?xml version="1.0"?>
<package format="3">
  <name>tf2_msgs</name>
  <version>0.0.0</version>
  <description>The wire layout of tf2_msgs, for the demo and the tests.</description>
  <maintainer email="maintainers@users.noreply.radflowros.example">Radflowros maintainers</maintainer>
  <license>Apache-2.0</license>
</package>
