"""The coefficients xi and CODEC, their tests, and one exact step of FOCI."""
