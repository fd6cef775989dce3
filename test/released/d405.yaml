# RealSense D405 on the wrist, through realsense-ros. It is at its best from 0.07 to 0.5 m.
/**:
  ros__parameters:
    # Up to realsense-ros 4.56 this is color/image_rect_raw, which realsense.launch.py renames.
    color_topic: /camera/camera/color/image_raw
    camera_info_topic: /camera/camera/color/camera_info
    depth_topic: /camera/camera/aligned_depth_to_color/image_raw
    realsense_profile: 848x480x30

    # For your robot. A camera on the wrist moves, so claims need a target_frame.
    # target_frame: arm_base_link
    # arm_frame: arm_base_link
    # keep_out: ["tool0 -0.06 -0.06 -0.05 0.06 0.06 0.18"]
