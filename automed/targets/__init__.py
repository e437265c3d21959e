"""What is predicted. Each task is one `Target`, and no other code asks which it has."""
