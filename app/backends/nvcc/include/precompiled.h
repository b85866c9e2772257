/* The part of <torch/extension.h> that most extensions need. */
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>
#include <torch/types.h>
#include <torch/utils.h>
#include <torch/version.h>
