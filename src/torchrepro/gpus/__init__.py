"""The choice of GPU mode, and the native layer behind `virtual` and `split`."""
