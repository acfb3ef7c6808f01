"""The reading edition: a static site made of the stored lessons and the docs."""
