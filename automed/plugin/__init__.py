"""The contracts that a plugin implements, and the inputs that it is given."""
