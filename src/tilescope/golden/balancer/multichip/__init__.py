"""Compiling for several chips: the nops that they need, each op's chip, and the netlist split among them."""
