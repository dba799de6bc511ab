"""Training and export of models. The only package that needs torch."""
