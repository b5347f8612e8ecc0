"""Tables, statistics and figures, made from run folders alone."""
