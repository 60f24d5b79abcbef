#include <functional>

#include "diff/print.h"
#include "results/json_write.h"

namespace fusekit::diff {
namespace {

using results::dump;
using results::dump_lines;
using results::Json;
using results::kErrorDigits;
using results::kTimeDigits;
using results::rounded;

Json change_json(const Change& change) {
  Json row = naming_fields(*change.after);
  row.update({{"verdict", to_string(change.verdict)},
              {"less_accurate", change.less_accurate},
              {"regression", change.is_regression()},
              {"old", rounded(change.old_value, kTimeDigits)},
              {"new", rounded(change.new_value, kTimeDigits)},
              {"slowdown", rounded(change.slowdown, kTimeDigits)},
              {"drift", rounded(change.drift, kTimeDigits)},
              {"p_value", rounded(change.p_value, kErrorDigits)},
              {"old_error", rounded(change.before->error, kErrorDigits)},
              {"new_error", rounded(change.after->error, kErrorDigits)},
              {"note", change.note}});
  return row;
}

Json mean_json(const Mean& mean) {
  return {{"op", mean.op},
          {"provider", mean.provider},
          {"rows", mean.rows},
          {"slowdown", rounded(mean.slowdown, kTimeDigits)}};
}

Json lone_row_json(const LoneRow& lone) {
  Json row = naming_fields(*lone.row);
  row.update({{"status", to_string(lone.row->status)}, {"regression", lone.is_regression}});
  return row;
}

}  // namespace

std::string to_json(const Comparison& comparison, const Options& options) {
  return results::dump_document({{"format", dump(1)},
                                 {"old", dump(options.old_side)},
                                 {"new", dump(options.new_side)},
                                 {"threshold_percent", dump(rounded(options.threshold_percent, kTimeDigits))},
                                 {"relative", dump(options.relative)},
                                 {"allow_missing", dump(options.allow_missing)},
                                 {"regressions", dump(comparison.regressions())},
                                 {"not_asked_for", dump(comparison.not_asked_for)},
                                 {"warnings", dump_lines(comparison.warnings, std::identity())},
                                 {"means", dump_lines(comparison.means, mean_json)},
                                 {"rows", dump_lines(comparison.changes, change_json)},
                                 {"added", dump_lines(comparison.added, lone_row_json)},
                                 {"removed", dump_lines(comparison.removed, lone_row_json)}});
}

}  // namespace fusekit::diff
