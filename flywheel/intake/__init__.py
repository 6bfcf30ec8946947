"""Receiving, sampling and storing traffic."""
