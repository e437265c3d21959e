"""From files to volumes, and from volumes and their masks to the pixels that a network sees."""

VERSION = 6
"""Part of the cache's keys. Raise it when any volume comes to give other pixels."""
