"""The built-in systems, registered through the same entry point as anyone else's."""
