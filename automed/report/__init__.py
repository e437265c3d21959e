"""What a person reads: the printed summary and report.html."""
