"""The results for a person to read: the printed summary and report.html."""
