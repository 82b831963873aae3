"""Devices, memory, random numbers, and dense and sparse algebra."""
