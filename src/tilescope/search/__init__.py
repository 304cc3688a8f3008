"""Searches over runs: sweep, bisect, tune, and advice that is checked.

`strategies` decides what to try and knows nothing of compilers. The modules beside it turn its questions
into requests, and `executors` and `cluster` run those.
"""
