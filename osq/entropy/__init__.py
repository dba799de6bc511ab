"""Range coder, integer networks and the back ends that run them."""
