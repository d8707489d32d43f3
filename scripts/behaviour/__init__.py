"""The recorder behind same_behaviour.py."""
