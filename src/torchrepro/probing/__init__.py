"""One script on one stack: planning, staging, executing and observing it."""
