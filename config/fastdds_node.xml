<?xml version="1.0" encoding="UTF-8"?>
<!-- The node loads this by itself where the kernel allows large socket buffers.
     It has messages sent to the node over UDP, because a camera's shared memory holds only 512 KB
     by default, and loses most large images. Discovery is not touched. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="receive_over_udp" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator>
          <udpv4/>
        </locator>
      </defaultUnicastLocatorList>
    </rtps>
  </participant>
</profiles>
