"""A chunk of points to streams and back: order, exact positions and attributes."""
