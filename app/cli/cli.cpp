#include "cli/cli.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cmath>
#include <iostream>

#include "cli/list.h"
#include "compare/command.h"
#include "config/schema.h"
#include "diff/diff.h"
#include "log/log.h"
#include "report/report.h"
#include "run/op_specs.h"
#include "run/plugins.h"
#include "run/run_command.h"
#include "run/worker/serve.h"

namespace fusekit::app {
namespace {

/// Adds an option whose value is one of `names`, which are in the order of the enum's values.
template <typename Enum, std::size_t kCount, typename Target>
void add_choice(CLI::App& command, const std::string& flag, const std::array<std::string_view, kCount>& names,
                Target& target, const std::string& help) {
  command
      .add_option_function<std::string>(
          flag, [&names, &target](const std::string& name) { target = from_name<Enum>(names, name); }, help)
      ->transform(CLI::IsMember(std::vector<std::string>(names.begin(), names.end()), CLI::ignore_case));
}

std::string objection_to_amount(const std::string& text) {
  const double amount = std::strtod(text.c_str(), nullptr);
  return !text.empty() && std::isfinite(amount) && amount >= 0 ? ""
                                                               : "expected a number of 0 or more, got '" + text + "'";
}

CLI::App* with_plugins(CLI::App* command, std::vector<std::filesystem::path>& files) {
  command->add_option("--plugin", files, "A shared library or Python file with providers, dispatcher ops or workloads")
      ->type_name("FILE")
      ->allow_extra_args(false);
  return command;
}

/// The flags that choose the cases and the device.
void add_case_flags(CLI::App& command, RunOptions& options) {
  command.add_option("CONFIG", options.configs, "Config files, or names of the installed configs")
      ->required()
      ->type_name("FILE");
  with_plugins(&command, options.plugins);
  command.add_option("--device", options.device, "Default: the first GPU, or else the CPU")->type_name("cpu|cuda:N");
  add_choice<Timing>(command, "--timing", kTimingNames, options.timing, "Default: graph on a GPU, host on the CPU");
  command.add_option("--filter", options.filter, "Keep the cases whose description has all these words");
  command.add_option("--set", options.assignments, "Replace the values of an axis, an option, dtype or pass")
      ->type_name("AXIS=V,V")
      ->allow_extra_args(false);
  command.add_option("--timeout", options.timeout_s, "When a provider counts as hung (default: 120, on the CPU 1800)")
      ->type_name("SECONDS")
      ->check(objection_to_amount);
}

/// The two sides, and the flags that say how they are judged and shown.
void add_verdict_flags(CLI::App& command, diff::Options& options, const std::string& kinds_of_side) {
  static constexpr std::array<std::string_view, 3> kFormats = {"text", "markdown", "json"};
  command.add_option("OLD", options.old_side, kinds_of_side)->required();
  command.add_option("NEW", options.new_side, "The same for the other side")->required();
  command
      .add_option("--threshold", options.threshold_percent,
                  "The least change that counts (default: " + results::to_string(options.threshold_percent) + ")")
      ->type_name("PERCENT")
      ->check(objection_to_amount);
  command.add_flag("--allow-missing", options.allow_missing, "Accept rows that were removed on purpose");
  add_choice<diff::Format>(command, "--format", kFormats, options.format, "Default: text");
}

CLI::App* add_run(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Check and time the cases of one or more configs");
  add_case_flags(*run, options);
  run->add_option("--out", options.out, "Where the tables go (default: results/DEVICE)")->type_name("DIR");
  run->add_flag_callback(
      "--in-process", [&options] { options.program.clear(); }, "Start no worker, for a debugger");
  CLI::Option* check_only = run->add_flag("--check-only", options.check_only, "Check, but do not time");
  run->add_flag("--dry-run", options.dry_run, "List the cases, and run nothing");
  CLI::Option* resume = run->add_flag("--resume", options.resume, "Go on from an interrupted run");
  run->add_flag("--profile", options.profile, "Run each case once inside an NVTX range, for Nsight")
      ->excludes(check_only, resume);
  return run;
}

CLI::App* add_worker(CLI::App& app, RunOptions& options) {
  CLI::App* worker = app.add_subcommand("worker")->group("");  // the empty group hides the command
  worker->add_option("--device", options.device);
  return with_plugins(worker, options.plugins);
}

CLI::App* add_diff(CLI::App& app, diff::Options& options) {
  CLI::App* diff = app.add_subcommand("diff", "Compare two sets of results");
  add_verdict_flags(*diff, options, "A result file, a folder of them, or a git revision");
  diff->add_flag("--relative", options.relative, "Compare speed-ups over the baseline, not times");
  return diff;
}

CLI::App* add_compare(CLI::App& app, CompareOptions& options) {
  CLI::App* compare = app.add_subcommand("compare", "Time two builds in alternating rounds, and compare them");
  add_verdict_flags(*compare, options.verdicts, "A build folder or a git revision");
  add_case_flags(*compare, options.run);
  compare->add_option("--out", options.run.out, "Write the tables to DIR/old and DIR/new")->type_name("DIR");
  compare->add_option("--cmake-arg", options.cmake_arguments, "For building a revision, as in --cmake-arg=-DX=Y")
      ->type_name("ARGUMENT")
      ->allow_extra_args(false);
  return compare;
}

CLI::App* add_report(CLI::App& app, report::Options& options) {
  CLI::App* report = app.add_subcommand("report", "Write SVG plots and an HTML page");
  report->add_option("RESULTS", options.results, "Result files, folders of them, or git revisions")->required();
  report->add_option("--out", options.out, "Where the page and the plots go")->required()->type_name("DIR");
  return report;
}

/// A config that is not found, such as `quick` or `configs/quick.json`, may be one that was installed with the program.
void find_installed_configs(RunOptions& options, const std::filesystem::path& program) {
  for (std::filesystem::path& file : options.configs) {
    if (std::filesystem::exists(file) || (file.has_parent_path() && file.parent_path() != "configs")) continue;
    std::filesystem::path installed = program.parent_path().parent_path() / "share/fusekit/configs" / file.filename();
    if (!installed.has_extension()) installed += ".json";
    if (!std::filesystem::is_regular_file(installed)) continue;
    logging::info("reading ", installed.string());
    file = installed;
  }
}

int parse_and_execute(std::vector<std::string> arguments, std::ostream& out, bool color,
                      const std::filesystem::path& program) {
  RunOptions run_options;
  CompareOptions compare_options;
  diff::Options diff_options;
  report::Options report_options;
  std::vector<std::filesystem::path> plugins;
  run_options.color = diff_options.color = compare_options.verdicts.color = color;
  run_options.program = compare_options.run.program = program;

  CLI::App app("Checks, times and compares fusekit's ops and your own", "fusekit");
  app.set_version_flag("--version", "fusekit " FUSEKIT_VERSION);
  app.require_subcommand(0, 1);
  const CLI::App* run = add_run(app, run_options);
  const CLI::App* worker = add_worker(app, run_options);
  const CLI::App* diff = add_diff(app, diff_options);
  const CLI::App* compare = add_compare(app, compare_options);
  const CLI::App* report = add_report(app, report_options);
  const CLI::App* list = with_plugins(app.add_subcommand("list", "List the ops with their axes and options"), plugins);
  const CLI::App* schema = with_plugins(app.add_subcommand("schema", "Print the JSON Schema of configs"), plugins);

  try {
    std::ranges::reverse(arguments);  // CLI11 takes the arguments last first
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error, out, std::cerr) == 0 ? kExitFine : kExitWrongCall;
  }

  find_installed_configs(run->parsed() ? run_options : compare_options.run, program);
  if (run->parsed()) return run_command(run_options, out);
  if (worker->parsed()) return serve(run_options);
  if (diff->parsed()) return diff::run(diff_options, out);
  if (compare->parsed()) return compare_command(compare_options, out);
  if (report->parsed()) return report::run(report_options);
  load_plugins(plugins);
  if (list->parsed()) {
    list_ops(op_specs(), out);
  } else if (schema->parsed()) {
    out << config::json_schema(op_specs());
  } else {
    std::cerr << app.help();
    return kExitWrongCall;
  }
  return kExitFine;
}

}  // namespace

int execute(std::vector<std::string> arguments, std::ostream& out, bool color, const std::filesystem::path& program) {
  try {
    const int status = parse_and_execute(std::move(arguments), out, color, program);
    if (out.flush()) return status;
    logging::error("cannot write to standard output");
  } catch (const std::exception& error) {
    logging::error(error.what());
  }
  return kExitWrongCall;
}

}  // namespace fusekit::app

int fusekit_main(int count, const char* const* arguments) {
  return fusekit::app::execute({arguments + 1, arguments + count}, std::cout, fusekit::logging::wants_color(stdout),
                               arguments[0]);
}
