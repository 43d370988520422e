"""Whole models: speed, start-up, accuracy and scaling."""
