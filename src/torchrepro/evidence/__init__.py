"""What was observed, how it is stored, and what it means."""
