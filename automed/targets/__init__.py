"""The targets of prediction. Each task is one `Target`, and no other code asks which it has."""
