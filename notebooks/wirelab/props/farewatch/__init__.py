"""Lesson 23's server. To give one of your own tasks, copy `tasks.py`, `worker.py`, `store.py` and `later.py`."""
