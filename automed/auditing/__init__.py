"""The audit: findings and shortcuts."""
