"""The parts of conformance/op_db.py."""
