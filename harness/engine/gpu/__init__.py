"""The GPU's fast step: two Triton kernels, written from a trace of the model.

`lowering.py` turns the trace into the vectors of `program.py`, which differentiates them.
`source.py` writes the kernels around the functions of `rows.py`. `fused_stack.py` launches them.
"""
