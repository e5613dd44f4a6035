"""What a run showed: its record, the evidence file, and the errors that a record holds."""
