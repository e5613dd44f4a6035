"""What records mean: the reasons for doubt, the symptoms, and the one judge."""
