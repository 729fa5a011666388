"""What every back end that reaches its model over HTTP shares."""
