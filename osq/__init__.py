"""Learned, progressive, bit-exact compression of LiDAR point clouds."""
