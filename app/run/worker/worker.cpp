#include "run/worker/worker.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "results/json_format.h"
#include "results/process.h"

namespace fusekit::app {
namespace {

// A first call may compile PTX, and the CPU path takes minutes for a large product.
constexpr double kGpuTimeoutS = 120;
constexpr double kCpuTimeoutS = 1800;

constexpr int kTicksToExit = 50;

std::string describe_end(int status) {
  if (WIFSIGNALED(status)) return c10::str("crashed: ", ::strsignal(WTERMSIG(status)));
  return c10::str("crashed: the process ended with status ", WEXITSTATUS(status));
}

}  // namespace

void refuse_build(const std::string& build, const std::string& cause) {
  throw std::invalid_argument(
      build + " is " + cause +
      " to take part in this comparison; use `fusekit run` on each side, and then `fusekit diff`");
}

Worker::Worker(WorkerOptions options) : options_(std::move(options)) { start(); }

Worker::~Worker() {
  if (!channel_) return;
  // A worker that is given time to exit flushes what a plug-in printed, and lets a sanitizer report.
  channel_->send({"exit"});
  int ticks = 0;
  while (channel_->receive([&] { return ++ticks < kTicksToExit; })) {
  }
  ::kill(process_, SIGKILL);
  ::waitpid(process_, nullptr, 0);
}

void Worker::start() {
  const results::Descriptor memory(::memfd_create("pulse", MFD_CLOEXEC), "a worker's pulse");
  std::array<int, 2> ends{};
  if (::ftruncate(memory.number(), sizeof(Pulse)) != 0 ||
      ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    results::throw_file_error("run", options_.program, errno);
  }
  const results::Descriptor theirs(ends[1], options_.program);
  pulse_ = map_pulse(memory.number());

  // Whatever a kernel prints goes to standard error, which leaves standard output to the tables.
  results::Command command{
      .arguments = {options_.program, "worker"},
      .descriptors = {{STDOUT_FILENO, STDERR_FILENO}, {kWorkerSocket, ends[1]}, {kWorkerPulse, memory.number()}},
      .blocks_interrupt = true};
  if (!options_.device.empty()) command.arguments.push_back("--device=" + options_.device);
  for (const auto& plugin : options_.plugins) command.arguments.push_back("--plugin=" + plugin.string());
  if (!options_.library_path.empty()) command.environment["LD_LIBRARY_PATH"] = options_.library_path;
  process_ = results::spawn(std::move(command));
  channel_.emplace(ends[0]);
}

const results::Meta& Worker::circumstances() {
  if (!channel_) start();
  if (meta_) return *meta_;
  const std::string program = options_.program;
  try {
    if (await_reply() != Message{"hello", std::string(kProtocolVersion)}) refuse_build(program, "too old or too new");
    return meta_.emplace(results::parse_meta(await_reply().at(1), options_.program));
  } catch (const WorkerLost& lost) {
    // A driver that has no workers takes the command for a wrong call.
    if (WIFEXITED(last_status_) && WEXITSTATUS(last_status_) == kExitWrongCall) refuse_build(program, "too old");
    throw std::invalid_argument(program + " cannot start a worker, which " + lost.what());
  }
}

Message Worker::ask(const Message& request) {
  circumstances();
  channel_->send(request);
  return await_reply();
}

Message Worker::await_reply() {
  const double timeout_s = options_.timeout_s.value_or(meta_ && is_gpu(*meta_) ? kGpuTimeoutS : kCpuTimeoutS);
  // Ticks are counted rather than the clock read, so that a run which was suspended does not count as hung.
  std::uint64_t step = 0;
  double silent_s = 0;
  bool hung = false;
  std::optional<Message> reply = channel_->receive([&] {
    const std::uint64_t now = pulse_->steps;
    silent_s = std::exchange(step, now) == now && now % 2 == 1 ? silent_s + Channel::kTickMs / 1e3 : 0;
    hung = timeout_s > 0 && silent_s >= timeout_s;
    return !hung;
  });
  if (reply && reply->at(0) == "refused") throw std::invalid_argument(reply->at(1));
  if (reply && reply->at(0) != "ruined") return std::move(*reply);

  reap();
  const std::string provider = pulse_->steps % 2 == 1 ? pulse_->provider.data() : "";
  if (hung) throw WorkerLost(provider, c10::str("hung: no end after ", timeout_s, " s; --timeout sets the limit"));
  throw WorkerLost(provider, reply ? reply->at(1) : describe_end(last_status_));
}

void Worker::reap() {
  ::kill(process_, SIGKILL);
  channel_.reset();
  meta_.reset();
  last_status_ = results::wait_for(process_);
}

}  // namespace fusekit::app
