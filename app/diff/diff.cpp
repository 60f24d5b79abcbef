#include "diff/diff.h"

#include <cmath>
#include <future>
#include <ostream>

#include "diff/compare.h"
#include "diff/print.h"
#include "log/log.h"
#include "results/files.h"
#include "results/sources.h"

namespace fusekit::diff {
namespace {

std::string print(const Comparison& comparison, const Options& options) {
  if (options.format == Format::kJson) return to_json(comparison, options);
  const std::vector<results::Section> sections = to_sections(comparison, options);
  return options.format == Format::kMarkdown ? to_markdown(sections) : to_text(sections, options.color);
}

}  // namespace

int print_comparison(std::span<const results::ConfigTables> old_side, std::span<const results::ConfigTables> new_side,
                     const Options& options, std::ostream& out) {
  const Comparison comparison = compare(old_side, new_side, options);
  if (!(out << print(comparison, options) << std::flush)) throw results::FileError("cannot write the comparison");
  return comparison.regressions() == 0 ? 0 : 1;
}

int run(const Options& options, std::ostream& out) {
  if (!std::isfinite(options.threshold_percent) || options.threshold_percent < 0) {
    logging::error("--threshold must be a percentage of 0 or more, but is ", options.threshold_percent);
    return 2;
  }
  try {
    // Parsing is most of the work, so the two sides load in parallel.
    auto loading = std::async(std::launch::async, results::load_tables, options.new_side);
    const std::vector<results::ConfigTables> old_tables = results::load_tables(options.old_side);
    const std::vector<results::ConfigTables> new_tables = loading.get();
    return print_comparison(old_tables, new_tables, options, out);
  } catch (const results::FileError& error) {
    logging::error(error.what());
  } catch (const NotComparable& error) {
    logging::error(error.what());
  }
  return 2;
}

}  // namespace fusekit::diff
