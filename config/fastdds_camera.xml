<?xml version="1.0" encoding="UTF-8"?>
<!-- For a camera's driver: shared memory that holds whole images. Name this file in the driver's
     FASTRTPS_DEFAULT_PROFILES_FILE or, from Kilted on, FASTDDS_DEFAULT_PROFILES_FILE.
     Discovery is not touched. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>room_for_images</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="camera" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>room_for_images</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
