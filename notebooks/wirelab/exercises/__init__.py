"""One module a lesson: each exercise's task, hint, solution and judge."""
