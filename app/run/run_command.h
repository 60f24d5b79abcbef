// `fusekit run`: from config files to result tables.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "run/modes.h"

namespace fusekit::app {

enum ExitStatus : int {  // NOLINT(performance-enum-size): main returns an int
  kExitFine = 0,
  kExitFailed = 1,     ///< a failed check, a failed case or a regression
  kExitWrongCall = 2,  ///< a wrong call, a bad file, or results that cannot be compared
  kExitInterrupted = 130,
};

struct RunOptions {
  std::vector<std::filesystem::path> configs;
  std::vector<std::filesystem::path> plugins;
  std::filesystem::path out;     ///< empty for results/DEVICE
  std::string device;            ///< see open_device
  std::optional<Timing> timing;  ///< by default graph on a GPU and host on the CPU
  std::string filter;
  std::vector<std::string> assignments;  ///< each AXIS=V,V
  std::filesystem::path program;    ///< the driver that is started as the worker; if empty, cases run in this process
  std::optional<double> timeout_s;  ///< for one step of a provider in a worker; 0 for none; by default the device's
  bool check_only = false;
  bool dry_run = false;
  bool resume = false;
  bool profile = false;
  bool color = false;
};

/// Prints tables to `out`. Throws for a wrong call or a bad file, before anything runs wherever that can be known.
ExitStatus run_command(const RunOptions& options, std::ostream& out);

/// The folder under results/ for a device: "h100" for "NVIDIA H100 80GB HBM3".
std::string folder_name(const std::string& device_name);

}  // namespace fusekit::app
