"""What `cuda`, `opencl` and `accelerator` share."""
