"""What counts as the bug. Each kind is a subclass of `symptom.Symptom`."""
