"""Trials, their ranking and their cost, and the workers that run them."""
