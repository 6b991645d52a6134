"""The methods that need only a NumPyro program and its gradient."""
