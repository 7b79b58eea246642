"""One module for each mode. Each assembles the parts, and runs on ranks that `launch` starts."""
