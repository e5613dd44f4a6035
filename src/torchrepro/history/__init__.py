"""One bug along an axis of releases, commits or builds."""
