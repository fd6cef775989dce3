# A ZED through zed-ros2-wrapper, started with its default camera_name, zed.
/**:
  ros__parameters:
    # Older wrappers call these two rgb/image_rect_color and rgb/camera_info.
    color_topic: /zed/zed_node/rgb/color/rect/image
    camera_info_topic: /zed/zed_node/rgb/color/rect/camera_info
    depth_topic: /zed/zed_node/depth/depth_registered

    # For your robot:
    # target_frame: odom
    # arm_frame: arm_base_link
