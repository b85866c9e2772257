"""The halves of the back ends that run in confined children. Only these modules import compilers and drivers."""
