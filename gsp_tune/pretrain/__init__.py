"""Objectives, and the loop that trains an encoder with one."""
