// The stored fields of a row and of a run's circumstances. The JSON reader, the JSON writer and the CSV writer all walk
// these lists, so a new field needs a member in table.h and one line here.
#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "results/table.h"

namespace fusekit::results {

// The significant digits that files keep.
inline constexpr int kTimeDigits = 5;
inline constexpr int kFigureDigits = 4;
inline constexpr int kErrorDigits = 3;

enum class Presence : std::uint8_t {
  kAlways,    ///< written even when empty; a file may lack the field
  kIfSet,     ///< left out when empty or false
  kRequired,  ///< a file that lacks the field is refused
};

/// Where a field's columns stand in a CSV line. Fields of one place keep the list's order.
enum class CsvPlace : std::uint8_t { kFront, kMiddle, kBack, kLast };

struct Field {
  std::string_view key;
  Presence presence = Presence::kAlways;
  int digits = kFigureDigits;  ///< of a measured number
  bool is_time = false;        ///< a negative value is refused
  CsvPlace csv = CsvPlace::kMiddle;
};

/// `T` or `const T`, so that one list serves both reading and writing.
template <typename Given, typename T>
concept MaybeConst = std::same_as<std::remove_const_t<Given>, T>;

/// Calls `visit(field, member)` for the fields that say which row this is.
void for_each_naming_field(MaybeConst<Row> auto& row, const auto& visit) {
  using enum Presence;
  visit({.key = "op", .presence = kRequired, .csv = CsvPlace::kFront}, row.op);
  visit({.key = "params"}, row.params);
  visit({.key = "label", .presence = kIfSet, .csv = CsvPlace::kFront}, row.label);
  visit({.key = "dtype", .presence = kRequired}, row.dtype);
  visit({.key = "pass", .presence = kRequired}, row.pass);
  visit({.key = "provider", .presence = kRequired}, row.provider);
  visit({.key = "timing", .presence = kRequired}, row.timing);
}

/// Calls `visit(field, member)` for every field, in the order of the JSON file.
void for_each_field(MaybeConst<Row> auto& row, const auto& visit) {
  using enum Presence;
  for_each_naming_field(row, visit);
  visit({.key = "role", .presence = kIfSet, .csv = CsvPlace::kLast}, row.role);
  visit({.key = "status", .presence = kRequired}, row.status);
  visit({.key = "reason", .presence = kIfSet, .csv = CsvPlace::kBack}, row.reason);
  visit({.key = "median_us", .digits = kTimeDigits, .is_time = true}, row.median_us);
  visit({.key = "p20_us", .digits = kTimeDigits, .is_time = true}, row.p20_us);
  visit({.key = "p80_us", .digits = kTimeDigits, .is_time = true}, row.p80_us);
  visit({.key = "speedup", .presence = kIfSet}, row.speedup);
  visit({.key = "gb_per_s"}, row.gb_per_s);
  visit({.key = "tflop_per_s"}, row.tflop_per_s);
  visit({.key = "limit_fraction"}, row.limit_fraction);
  visit({.key = "kernels"}, row.kernels);
  visit({.key = "peak_bytes"}, row.peak_bytes);
  visit({.key = "error", .digits = kErrorDigits}, row.error);
  visit({.key = "metrics", .presence = kIfSet, .csv = CsvPlace::kBack}, row.metrics);
  visit({.key = "path", .presence = kIfSet}, row.path);
  visit({.key = "warm", .presence = kIfSet}, row.warm);
  visit({.key = "throttled", .presence = kIfSet}, row.throttled);
  visit({.key = "samples_us", .digits = kTimeDigits, .is_time = true}, row.samples_us);
}

void for_each_field(MaybeConst<Ceilings> auto& ceilings, const auto& visit) {
  visit({.key = "copy_gb_per_s"}, ceilings.copy_gb_per_s);
  visit({.key = "launch_us"}, ceilings.launch_us);
  visit({.key = "gemm_tflop_per_s"}, ceilings.gemm_tflop_per_s);
}

void for_each_field(MaybeConst<Meta> auto& meta, const auto& visit) {
  using enum Presence;
  visit({.key = "name"}, meta.name);
  visit({.key = "commit"}, meta.commit);
  visit({.key = "dirty"}, meta.dirty);
  visit({.key = "device"}, meta.device);
  visit({.key = "driver_version"}, meta.driver_version);
  visit({.key = "cuda_version"}, meta.cuda_version);
  visit({.key = "libtorch_version"}, meta.libtorch_version);
  visit({.key = "seed"}, meta.seed);
  visit({.key = "distribution"}, meta.distribution);
  visit({.key = "ceilings"}, meta.ceilings);
  visit({.key = "fingerprint"}, meta.fingerprint);
  visit({.key = "extra"}, meta.extra);
  visit({.key = "config", .presence = kIfSet}, meta.config);
  visit({.key = "finished", .presence = kIfSet}, meta.finished);
  visit({.key = "partial", .presence = kIfSet}, meta.partial);
}

}  // namespace fusekit::results
