"""Metrics, intervals, calibration and the audit."""
