"""Turn files into the model. Nothing here analyses or prints."""
