# kverify run examples/suite.yaml
name: examples

defaults:
  shape: [33, 35]

matrix:
  dtype: [float16, float32]

cases:
  - name: bias_add
    tags: [smoke]
    op: bias_add
    dtype: float32 # the kernel takes floats, so this case leaves the suite's dtype axis out
    kernel:
      file: bias_add.c
      args: [x, bias, out, "int64:x.size", "int64:x.shape[1]"]
    matrix:
      shape: [[1, 1], [33, 35], [128, 1000]]

  # With no kernel, an op's bundled one runs.
  - op: softmax
    matrix:
      attrs.axis: [0, 1]

  - op: inv_grad
