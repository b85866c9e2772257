name: gated activation
defaults:
  reference: {file: task.py}
cases:
  - kernel: {file: candidate.py}
  - kernel: {file: candidate_wrong.py}
    xfail: it ignores the scale
