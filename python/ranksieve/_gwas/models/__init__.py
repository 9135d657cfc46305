"""A trait's null model, which is linear, logistic or mixed. protocol.py says what each can do."""
