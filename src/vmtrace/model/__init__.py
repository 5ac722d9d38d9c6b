"""The records that every reader produces and every analysis consumes."""
