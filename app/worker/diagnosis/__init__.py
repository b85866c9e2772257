"""Saying what is wrong, in a sentence, and only as far as the evidence goes."""
