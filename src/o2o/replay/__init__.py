"""What lives on the device: buffers, samplers, scaling and n-step returns."""
