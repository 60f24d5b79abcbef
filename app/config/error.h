#pragma once

#include <stdexcept>

namespace fusekit::config {

/// A config or a flag that is refused. The message is complete: it has the file, the place and the cause.
class ConfigError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace fusekit::config
