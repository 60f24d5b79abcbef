#include "run/worker/serve.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>

#include "results/json_format.h"
#include "run/ceilings.h"
#include "run/executor.h"
#include "run/outcome.h"
#include "run/plugins.h"
#include "run/worker/paced.h"
#include "run/worker/protocol.h"

namespace fusekit::app {
namespace {

Message jobs_reply(const Message& request) {
  RunOptions options;
  options.filter = request.at(1);
  for (const std::string& file : unpack(request.at(2))) options.configs.emplace_back(file);
  options.assignments = unpack(request.at(3));
  Message reply = {"jobs"};
  for (const Job& job : load_jobs(options)) reply.push_back(encode(job));
  return reply;
}

class Server final : public StepWatcher {
 public:
  Server(const Channel& channel, Device& device) : channel_(channel), device_(device) {}

  void answer_all() {
    for (auto request = channel_.receive(); request && request->at(0) != "exit"; request = channel_.receive()) {
      channel_.send(answer(*request));
    }
  }

 private:
  Message answer(const Message& request) {
    const std::string& verb = request.at(0);
    if (verb == "ceilings") {
      return {verb, encode(measure_ceilings(device_, from_name<Timing>(kTimingNames, request.at(1))))};
    }
    if (verb == "run") return run(request);
    if (verb == "jobs") return jobs_reply(request);
    if (verb == "enter") {
      return reply_with(run_paced(channel_, device_, decode_case(request.at(2)), decode_settings(request.at(1))));
    }
    throw std::invalid_argument("a worker has no request '" + verb + "'");
  }

  Message run(const Message& request) {
    std::vector<config::Case> cases;
    for (const std::string& field : std::span(request).subspan(2)) cases.push_back(decode_case(field));
    return reply_with(run_cases(device_, find_workload(cases.at(0).op), cases, decode_settings(request.at(1))));
  }

  Message reply_with(const std::vector<results::Row>& rows) {
    require_usable_device("the GPU failed outside any provider's call");
    return rows_reply(rows);
  }

  void begin(const std::string& provider) override {
    pulse_->provider.at(provider.copy(pulse_->provider.data(), pulse_->provider.size() - 1)) = '\0';
    ++pulse_->steps;
  }

  void end(const Outcome& outcome) override {
    if (!outcome.ok()) require_usable_device(outcome.reason);
    ++pulse_->steps;
  }

  /// The process ends without its destructors, which would only meet the same error again.
  void require_usable_device(const std::string& reason) {
    if (device_.usable()) return;
    channel_.send({"ruined", reason});
    std::_Exit(kExitFailed);
  }

  const Channel& channel_;
  Device& device_;
  std::shared_ptr<Pulse> pulse_ = map_pulse(kWorkerPulse);
};

}  // namespace

ExitStatus serve(const RunOptions& options) {
  struct stat socket {};
  if (::fstat(kWorkerSocket, &socket) != 0 || !S_ISSOCK(socket.st_mode)) {
    throw std::invalid_argument("only the driver can start a worker");
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // a hung kernel must not keep the GPU after the driver is gone
  ::fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
  // The socket closes only with the process, so the driver never takes a worker that is still exiting for a dead one.
  static const Channel& channel = *new Channel(kWorkerSocket);
  channel.send({"hello", std::string(kProtocolVersion)});
  try {
    load_plugins(options.plugins);
    const std::unique_ptr<Device> device = open_device(options.device);
    Server server(channel, *device);
    channel.send({"ready", results::to_json(circumstances_of(device->info()))});
    server.answer_all();
    return kExitFine;
  } catch (const std::exception& error) {
    channel.send({"refused", error.what()});
    return kExitWrongCall;
  }
}

}  // namespace fusekit::app
