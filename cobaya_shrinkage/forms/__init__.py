"""From a quadratic form to ln L, with linear parameters integrated out on request."""
