# RealSense D435 or D435i through realsense-ros. It measures depth from about 0.2 m at this size.
/**:
  ros__parameters:
    color_topic: /camera/camera/color/image_raw
    camera_info_topic: /camera/camera/color/camera_info
    depth_topic: /camera/camera/aligned_depth_to_color/image_raw
    realsense_profile: 848x480x30

    # For your robot:
    # target_frame: odom
    # arm_frame: arm_base_link
    # max_reach: 0.85
