"""From a bug report to all that can be found out about its bug."""
