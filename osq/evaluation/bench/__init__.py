"""osq beside other codecs, on the same input, with every round trip checked."""
