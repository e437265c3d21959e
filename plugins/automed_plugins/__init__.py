"""The bundled methods. Each registers by entry point and uses only public names."""
