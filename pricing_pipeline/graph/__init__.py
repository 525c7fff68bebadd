"""What a step is, and what it is given: a session on the project, or one segment."""
