"""The graph of netlist ops that the passes work on, and what it computes in float32."""
