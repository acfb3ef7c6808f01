"""Lesson 24's SeatService, its app, and an app that tries to get out of its frame."""
