"""Writing a source that makes a live function or module again. A service takes only text and tensors."""
