"""The state spaces. Each checks every access against its bounds and its alignment."""
