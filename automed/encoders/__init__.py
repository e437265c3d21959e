"""From pixels to features: devices, pretraining, fine-tuning and embedding."""
