#include "results/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <list>

#include "results/descriptor.h"

namespace fusekit::results {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_of(const Command& command) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!command.environment.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : command.environment) {
    if (value) entries.push_back(name + '=' + *value);
  }
  return entries;
}

}  // namespace

pid_t spawn(Command command) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Each descriptor is first copied above the child's numbers, so that placing one does not close another.
  std::list<Descriptor> copies;
  for (const auto& [theirs, ours] : command.descriptors) {
    copies.emplace_back(::fcntl(ours, F_DUPFD_CLOEXEC, command.descriptors.rbegin()->first + 1), command.arguments[0]);
    if (copies.back().number() >= 0) posix_spawn_file_actions_adddup2(&actions, copies.back().number(), theirs);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (command.blocks_interrupt) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  }
  std::vector<std::string> environment = environment_of(command);
  pid_t child = 0;
  const int error = posix_spawnp(&child, command.arguments[0].c_str(), &actions, &attributes,
                                 pointers_to(command.arguments).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_file_error("run", command.arguments[0], error);
  return child;
}

int wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw_file_error("wait for", "a child process", errno);
  }
  return status;
}

}  // namespace fusekit::results
