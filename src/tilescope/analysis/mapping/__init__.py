"""Find the ops of one netlist in another compile of the same model, whatever each calls them.

`steps` reduces a netlist to its arithmetic, `weights` pairs the weights by name, `pairing` spreads from
those along the edges, and `ops` says what that means for whole ops.
"""
