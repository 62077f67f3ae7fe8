#pragma once

#include <stdexcept>

#include "sparsp/export.h"

namespace sparsp {

/// The request or an input file is wrong. The message is one line, written for the user.
/// Any other failure is a plain std::runtime_error or std::bad_alloc.
class SPARSP_EXPORT InvalidArgument : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller asked for the work to stop.
class SPARSP_EXPORT Cancelled : public std::runtime_error {
 public:
  Cancelled() : std::runtime_error("cancelled") {}
};

}  // namespace sparsp
