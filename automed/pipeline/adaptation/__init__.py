"""Adapting a saved model to a few labelled cases of another hospital."""
