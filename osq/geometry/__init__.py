"""Grid, octree, sensor and node contexts: octree levels to bytes and back."""
