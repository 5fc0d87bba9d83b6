<?xml version="1.0" encoding="UTF-8"?>
<!--
  A flow image (0.7 to 7 MB) does not fit Fast DDS's default 512 KB shared-memory segment, and is then lost or resent.
  This profile puts a larger segment ahead of the default one. It adds no network transport, so ROS_LOCALHOST_ONLY and
  ROS_AUTOMATIC_DISCOVERY_RANGE hold as before. Only the publishing process needs it.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>25165824</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="radflow" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
      <!-- Nodes that start together can miss each other's first five announcements, and would then wait three seconds. -->
      <builtin>
        <discovery_config>
          <initialAnnouncements>
            <count>30</count>
          </initialAnnouncements>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
