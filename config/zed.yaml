# A ZED through zed-ros2-wrapper, started with its default camera_name, zed.
/**:
  ros__parameters:
    # Older wrappers call these two rgb/image_rect_color and rgb/camera_info.
    color_topic: /zed/zed_node/rgb/color/rect/image
    camera_info_topic: /zed/zed_node/rgb/color/rect/camera_info
    depth_topic: /zed/zed_node/depth/depth_registered
    # RViz's fixed frame where there is no target_frame. Older wrappers: zed_left_camera_optical_frame.
    realsense_frame: zed_left_camera_frame_optical

    # For your robot. If its URDF mounts the camera, start the wrapper with publish_tf:=false.
    # target_frame: odom
    # arm_frame: arm_base_link
