"""One script on one stack, from request to stored record."""
