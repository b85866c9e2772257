"""Kernels as engines write them, in NumPy's float32, and with other algorithms than the references have.

Each takes the inputs and the attrs by name. `store` rounds to the main dtype, as before a tensor core's product.
`fault` names a mistake to make, or is None. They were written for this project, after kinds of bug that such
kernels are known for, and are model-labelled.
"""
