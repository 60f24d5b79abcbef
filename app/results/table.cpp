#include "results/table.h"

#include <algorithm>

#include "results/group.h"
#include "results/statistics.h"

namespace fusekit::results {
namespace {

void append_field(std::string& key, const std::string& field) {
  key.append(std::to_string(field.size())).append(":").append(field);
}

}  // namespace

std::string_view to_string(Status status) {
  switch (status) {
    case Status::kOk:
      return "ok";
    case Status::kSkipped:
      return "skipped";
    case Status::kOutOfMemory:
      return "out_of_memory";
    case Status::kFailed:
      return "failed";
    case Status::kError:
      break;
  }
  return "error";
}

void Row::set_samples(std::vector<double> microseconds) {
  samples_us = std::move(microseconds);
  median_us = p20_us = p80_us = std::nullopt;
  if (samples_us.empty()) return;
  median_us = median(samples_us);
  p20_us = quantile(samples_us, 0.2);
  p80_us = quantile(samples_us, 0.8);
}

std::string case_key(const Row& row) {
  std::string key;
  for (const std::string* field : {&row.op, &row.dtype, &row.pass, &row.timing}) append_field(key, *field);
  append_field(key, identity(row.params));
  return key;
}

std::string describe_case(const Row& row) {
  std::string text = row.op;
  for (const std::string& part : {row.label, to_string(row.params), row.dtype, row.pass}) {
    if (!part.empty()) text += ' ' + part;
  }
  return text;
}

std::string describe_status(const Row& row) {
  std::string text(to_string(row.status));
  return row.reason.empty() ? text : text.append(" (").append(row.reason).append(")");
}

std::vector<CaseRows> group_by_case(std::span<const Row> rows) {
  std::vector<const Row*> pointers;
  pointers.reserve(rows.size());
  for (const Row& row : rows) pointers.push_back(&row);
  return group_by(pointers, [](const Row* row) { return case_key(*row); });
}

bool fails(const Row& row, const CaseRows& rows) {
  const auto is_running_baseline = [](const Row* other) {
    return !other->is_candidate() && other->status == Status::kOk;
  };
  return is_failure(row.status) ||
         (row.status == Status::kOutOfMemory && row.is_candidate() && std::ranges::any_of(rows, is_running_baseline));
}

std::size_t count_failures(std::span<const Row> rows) {
  std::size_t count = 0;
  for (const CaseRows& one : group_by_case(rows)) {
    count += std::ranges::count_if(one, [&](const Row* row) { return fails(*row, one); });
  }
  return count;
}

const Row& main_row(const CaseRows& rows) {
  const auto ours = std::ranges::find_if(rows, &Row::is_candidate);
  return ours == rows.end() ? *rows.front() : **ours;
}

const Row* fastest_baseline(std::span<const Row* const> rows) {
  const Row* fastest = nullptr;
  for (const Row* row : rows) {
    if (!row->is_candidate() && row->timed() && (fastest == nullptr || row->time_us() < fastest->time_us()))
      fastest = row;
  }
  return fastest;
}

void fill_speedups(std::span<Row> rows) {
  for (const CaseRows& group : group_by_case(rows)) {
    const Row* baseline = fastest_baseline(group);
    if (baseline == nullptr) continue;
    for (const Row* row : group) {
      if (row->is_candidate() && row->timed()) rows[row - rows.data()].speedup = baseline->time_us() / row->time_us();
    }
  }
}

}  // namespace fusekit::results
