"""Codes a photo losslessly."""
