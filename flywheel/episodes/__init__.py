"""Whole conversations as cases, where tools answer from a recording or from mocks."""
