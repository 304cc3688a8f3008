"""Reads DOT and prints Graphviz's layout as JSON. Graphviz holds the GIL, so it gets a process of its own."""

import sys

if __name__ == "__main__":
    import pygraphviz

    sys.stdout.buffer.write(pygraphviz.AGraph(string=sys.stdin.read()).draw(format="json", prog="dot"))
