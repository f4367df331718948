"""The commands: each reads its options, calls the library and writes records."""
