"""The rules of Tasks, in the extension and in 2025-11-25, and of Apps."""
