"""Pure functions from the model to frozen results."""
