#include "run/worker/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>
#include <cstring>

namespace fusekit::app {
namespace {

using FieldLength = std::uint32_t;

FieldLength length_at(std::string_view bytes) {
  FieldLength length = 0;
  bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  return length;
}

}  // namespace

std::string pack(const Message& message) {
  std::string bytes;
  for (const std::string& field : message) {
    const auto length = static_cast<FieldLength>(field.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(field);
  }
  return bytes;
}

Message unpack(std::string_view bytes) {
  Message message;
  while (!bytes.empty()) {
    message.emplace_back(bytes.substr(sizeof(FieldLength), length_at(bytes)));
    bytes.remove_prefix(sizeof(FieldLength) + message.back().size());
  }
  return message;
}

void Channel::send(const Message& message) const {
  const std::string frame = pack({pack(message)});
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t count = ::send(socket_.number(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) rest.remove_prefix(static_cast<std::size_t>(count));
  }
}

std::optional<Message> Channel::receive(const std::function<bool()>& is_patient) const {
  const auto header = read(sizeof(FieldLength), is_patient);
  const auto body = header ? read(length_at(*header), is_patient) : std::nullopt;
  return body ? std::optional(unpack(*body)) : std::nullopt;
}

std::optional<std::string> Channel::read(std::size_t count, const std::function<bool()>& is_patient) const {
  std::string bytes(count, '\0');
  for (std::size_t filled = 0; filled < count;) {
    pollfd wanted{.fd = socket_.number(), .events = POLLIN, .revents = 0};
    const int ready = ::poll(&wanted, 1, kTickMs);
    if (ready == 0 && !is_patient()) return std::nullopt;
    if (ready <= 0) continue;
    const ssize_t got = ::recv(socket_.number(), bytes.data() + filled, count - filled, 0);
    if (got == 0 || (got < 0 && errno != EINTR)) return std::nullopt;
    if (got > 0) filled += static_cast<std::size_t>(got);
  }
  return bytes;
}

}  // namespace fusekit::app
