"""The simulations behind the manual's error rates. `make accuracy` holds each to its limits."""
