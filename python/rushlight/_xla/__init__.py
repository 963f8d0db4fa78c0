"""What the device `xla` needs of Python: jaxlib's client, and tracing for `xla.stablehlo`."""
