"""Training of the classification codec."""
