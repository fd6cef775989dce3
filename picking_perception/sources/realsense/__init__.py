"""RealSense cameras and recordings through their SDK. `live.RealSenseCamera` serves the node."""
