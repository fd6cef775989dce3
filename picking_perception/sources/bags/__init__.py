"""ROS bags, with no need of ROS."""
