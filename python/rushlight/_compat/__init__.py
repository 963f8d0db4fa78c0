"""What exists only so that programs and libraries written for PyTorch import and run."""
