# A fixed colour camera over a belt: boxes and classes on ~/detections, with no depth or tracking.
/**:
  ros__parameters:
    color_topic: /camera/camera/color/image_raw
    depth_topic: ""
    camera_is_fixed: true
    # Tracks assume that fruit stay where they hang, and these move.
    tracking: false

    # For sizes and positions too:
    # depth_topic: /camera/camera/aligned_depth_to_color/image_raw
