"""A git history: its commits between two builds, and which of them may have changed a call."""
