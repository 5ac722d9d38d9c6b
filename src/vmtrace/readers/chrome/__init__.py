"""Trace events as V8, Node, Chrome and other tools write them, in JSON or in Perfetto's protobuf."""
