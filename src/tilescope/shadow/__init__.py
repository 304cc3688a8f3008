"""Values for a TT-NN program that runs on ttnn's mock device, which computes nothing.

This package runs inside the user's own interpreter. It must work on Python 3.10 with numpy 1.26, and may
import only numpy, llvmlite, torch and ttnn. Only `settings` is meant for use outside that interpreter.
"""
