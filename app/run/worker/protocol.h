// What the driver and `fusekit worker` say to each other. A message's first field names it.
//
//   request                      reply
//   (the start)                  hello VERSION, and when the device is open, ready META
//   ceilings TIMING              ceilings META
//   run SETTINGS CASE...         rows ROW...
//   jobs FILTER CONFIGS SETS     jobs JOB...
//   enter SETTINGS CASE          lanes (PROVIDER CALLS)..., or if nothing can be timed, rows ROW...
//
// After `lanes`, and until `leave`:
//
//   resize PROVIDER CALLS        done
//   sample PROVIDER              sample MICROSECONDS, or after a failure, sample
//   leave                        rows ROW...
//
// In place of any reply, `refused WHY` reports a wrong call, and `ruined WHY` a device that needs a new process.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>

#include "run/job.h"
#include "run/runner.h"
#include "run/worker/channel.h"

namespace fusekit::app {

/// Raise this when a worker of an earlier build would misread a request.
inline constexpr std::string_view kProtocolVersion = "2";

// The descriptors that a worker is started with.
inline constexpr int kWorkerSocket = 3;
inline constexpr int kWorkerPulse = 4;

/// Memory that a worker shares with the driver, which can thus tell who crashed or hangs. A message between two
/// samples would disturb the timing.
struct Pulse {
  std::atomic<std::uint64_t> steps;  ///< goes up at the start and at the end of a provider's step, so is odd within one
  std::array<char, 256> provider;    ///< of the latest step, with a NUL after it
};

/// Maps the Pulse that the descriptor's file holds.
std::shared_ptr<Pulse> map_pulse(int descriptor);

std::string encode(const config::Case& item);
config::Case decode_case(const std::string& bytes);

std::string encode(const Job& job);
Job decode_job(const std::string& bytes);

std::string encode(const RunSettings& settings);
RunSettings decode_settings(const std::string& bytes);

std::string encode(const results::Ceilings& ceilings);
results::Ceilings decode_ceilings(const std::string& bytes);

Message rows_reply(const std::vector<results::Row>& rows);
std::vector<results::Row> decode_rows(const Message& reply);

}  // namespace fusekit::app
