# A fixed colour camera over a belt, with no depth or tracking. ~/detections has a box for each item,
# whose class is the item's grade: its worst class, as `grade` gives it.
/**:
  ros__parameters:
    color_topic: /camera/camera/color/image_raw
    depth_topic: ""
    camera_is_fixed: true
    # Tracks assume that fruit stay where they hang, and these move.
    tracking: false

    # For sizes and positions too:
    # depth_topic: /camera/camera/aligned_depth_to_color/image_raw
