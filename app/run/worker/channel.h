// Messages between the driver and a worker, over a socket.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "results/descriptor.h"

namespace fusekit::app {

using Message = std::vector<std::string>;

/// A message as one string, which can be a field of another message: each field after its length in four bytes.
std::string pack(const Message& message);
Message unpack(std::string_view bytes);

class Channel {
 public:
  /// Takes ownership of `socket`.
  explicit Channel(int socket) : socket_(socket, "a worker's socket") {}

  /// If the other end is gone, the next `receive` says so.
  void send(const Message& message) const;

  /// Returns nothing if the other end is gone, or once `is_patient` returns false. That is asked after each kTickMs
  /// of silence.
  [[nodiscard]] std::optional<Message> receive(const std::function<bool()>& is_patient = [] { return true; }) const;

  static constexpr int kTickMs = 100;

 private:
  [[nodiscard]] std::optional<std::string> read(std::size_t count, const std::function<bool()>& is_patient) const;

  results::Descriptor socket_;
};

}  // namespace fusekit::app
