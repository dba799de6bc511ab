"""Shows a cloud level by level, in a browser or as a picture, within a budget of points."""
