// What a run produces: one row for each case and provider, and the circumstances of the run.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "results/params.h"
#include "results/role.h"

namespace fusekit::results {

enum class Status : std::uint8_t {
  kOk,           ///< "ok": passed the check, and was timed unless the run only checks
  kSkipped,      ///< "skipped": the provider cannot run this case
  kOutOfMemory,  ///< "out_of_memory": the case does not fit the device; see fails()
  kFailed,       ///< "failed": the result was wrong
  kError,        ///< "error": the provider threw, or could not be timed
};

[[nodiscard]] std::string_view to_string(Status status);
[[nodiscard]] constexpr bool is_failure(Status status) { return status == Status::kFailed || status == Status::kError; }

/// A figure that only some ops have, such as {"max_abs_diff", 0.25}.
using Metric = std::pair<std::string, double>;

/// One provider on one case. A figure that was not measured is empty, and null in the files.
struct Row {
  // The first six fields identify the row.
  std::string op;
  Params params;
  std::string dtype;     ///< "bf16", "fp16", "fp32"
  std::string pass;      ///< "fwd", "bwd", "fwd+bwd"
  std::string provider;  ///< "fused", "torch", or any other name
  std::string timing;    ///< "graph", "cold", "host"

  std::optional<Role> role;  ///< a stored table may lack it; ask is_candidate()
  std::string label;         ///< the config's name for the shape, if it has one
  Status status = Status::kOk;
  std::string reason;      ///< why the status is not ok
  std::string path;        ///< the kernel path that ran
  bool warm = false;       ///< the calls touched too little memory to leave L2
  bool throttled = false;  ///< the clock was low while the samples were taken

  std::vector<double> samples_us;
  std::optional<double> median_us;
  std::optional<double> p20_us;
  std::optional<double> p80_us;
  std::optional<double> gb_per_s;
  std::optional<double> tflop_per_s;
  std::optional<double> limit_fraction;  ///< the least possible time over the median
  std::optional<double> speedup;         ///< the fastest baseline's median over this row's; candidates only
  std::optional<std::int64_t> kernels;   ///< launches per call
  std::optional<std::int64_t> peak_bytes;
  std::optional<double> error;  ///< the largest relative error over outputs and gradients
  std::vector<Metric> metrics;

  bool operator==(const Row&) const = default;

  /// Stores the samples with their median and percentiles.
  void set_samples(std::vector<double> microseconds);

  /// The median, or 0 if there is none.
  [[nodiscard]] double time_us() const { return median_us.value_or(0); }

  /// Whether the row is ok and has a time.
  [[nodiscard]] bool timed() const { return status == Status::kOk && time_us() > 0; }

  /// In a table that records no roles, the candidates are the providers whose names start with "fused".
  [[nodiscard]] bool is_candidate() const { return role ? role == Role::kCandidate : provider.starts_with("fused"); }
};

/// What the device was measured to do at best.
struct Ceilings {
  std::optional<double> copy_gb_per_s;
  std::optional<double> launch_us;
  std::vector<Metric> gemm_tflop_per_s;  ///< by number format: "bf16", "fp16", "tf32", "fp32"

  bool operator==(const Ceilings&) const = default;
};

struct Meta {
  std::string name;    ///< the config's
  std::string commit;  ///< of the source that was built
  bool dirty = false;
  std::string device;  ///< "NVIDIA H100 80GB HBM3", or "CPU"
  std::string driver_version;
  std::string cuda_version;
  std::string libtorch_version;
  std::uint64_t seed = 0;
  std::string distribution;  ///< of the inputs
  Ceilings ceilings;
  std::string fingerprint;    ///< of the build and the config; see fingerprint() in run_store.h
  Params extra;               ///< anything else worth recording, such as the size of L2
  std::string config = {};    ///< the config's file with the name of its folder: "configs/linear.json"
  std::string finished = {};  ///< in UTC, as "2026-01-31T12:00:00.000Z", so that a later time sorts later
  bool partial = false;       ///< the run was narrowed or only checked, so a case that it lacks is not missing

  bool operator==(const Meta&) const = default;
};

[[nodiscard]] inline bool is_gpu(const Meta& meta) { return meta.device != "CPU"; }

struct Table {
  Meta meta;
  std::vector<Row> rows;

  bool operator==(const Table&) const = default;
};

/// A key that is equal for the rows of one case: the same op, params (in any order), dtype, pass and timing.
[[nodiscard]] std::string case_key(const Row& row);

/// "matmul BERT m=2048 k=768 n=768 fp16 fwd"
[[nodiscard]] std::string describe_case(const Row& row);

/// "ok", or the status with its reason: "failed (dx is off by 0.5)".
[[nodiscard]] std::string describe_status(const Row& row);

/// The rows of one case, one for each provider.
using CaseRows = std::vector<const Row*>;

/// Splits `rows` into cases. The cases, and the rows within each case, keep the order of `rows`.
[[nodiscard]] std::vector<CaseRows> group_by_case(std::span<const Row> rows);

/// Whether `row`, one of a case's `rows`, counts as a failure. Running out of memory counts only for a
/// candidate, and only if a baseline can run the case.
[[nodiscard]] bool fails(const Row& row, const CaseRows& rows);

[[nodiscard]] std::size_t count_failures(std::span<const Row> rows);

/// The row whose figures stand for a case: the first candidate's, or else the first row.
[[nodiscard]] const Row& main_row(const CaseRows& rows);

/// The timed baseline with the lowest median among the rows of one case, or null.
[[nodiscard]] const Row* fastest_baseline(std::span<const Row* const> rows);

/// Sets `speedup` on each timed candidate whose case has a timed baseline.
void fill_speedups(std::span<Row> rows);

}  // namespace fusekit::results
