"""Starts a program in a process of its own, under the recorder, and collects what it recorded."""
