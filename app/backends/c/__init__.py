"""C and C++, and what CUDA and OpenCL share with them."""
