"""Offline measurement: replay of traces and calibration on pairs."""
