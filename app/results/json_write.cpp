#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "results/json_format.h"
#include "results/json_object.h"

namespace fusekit::results {

std::string to_json(const Row& row) {
  JsonObject object;
  object.identity(row).text("status", to_string(row.status));
  if (!row.reason.empty()) object.text("reason", row.reason);
  object.number("median_us", row.median_us, kTimeDigits)
      .number("p20_us", row.p20_us, kTimeDigits)
      .number("p80_us", row.p80_us, kTimeDigits);
  if (row.speedup) object.number("speedup", row.speedup, kFigureDigits);
  object.number("gb_per_s", row.gb_per_s, kFigureDigits)
      .number("tflop_per_s", row.tflop_per_s, kFigureDigits)
      .number("limit_fraction", row.limit_fraction, kFigureDigits)
      .integer("kernels", row.kernels)
      .integer("peak_bytes", row.peak_bytes)
      .number("error", row.error, kErrorDigits);
  if (!row.metrics.empty()) object.metrics("metrics", row.metrics, kFigureDigits);
  if (!row.path.empty()) object.text("path", row.path);
  if (row.warm) object.flag("warm", true);
  if (row.throttled) object.flag("throttled", true);

  std::vector<std::string> samples;
  for (const double sample : row.samples_us) {
    if (std::isfinite(sample)) samples.push_back(json_number(sample, kTimeDigits));
  }
  return object.raw("samples_us", fmt::format("[{}]", fmt::join(samples, ","))).str();
}

std::string to_json(const Meta& meta) {
  JsonObject ceilings;
  ceilings.number("copy_gb_per_s", meta.ceilings.copy_gb_per_s, kFigureDigits)
      .number("launch_us", meta.ceilings.launch_us, kFigureDigits)
      .metrics("gemm_tflop_per_s", meta.ceilings.gemm_tflop_per_s, kFigureDigits);
  JsonObject object;
  object.text("name", meta.name)
      .text("commit", meta.commit)
      .flag("dirty", meta.dirty)
      .text("device", meta.device)
      .text("driver_version", meta.driver_version)
      .text("cuda_version", meta.cuda_version)
      .text("libtorch_version", meta.libtorch_version)
      .raw("seed", std::to_string(meta.seed))
      .text("distribution", meta.distribution)
      .raw("ceilings", ceilings.str())
      .text("fingerprint", meta.fingerprint)
      .params("extra", meta.extra);
  if (!meta.config.empty()) object.text("config", meta.config);
  if (!meta.finished.empty()) object.text("finished", meta.finished);
  if (meta.partial) object.flag("partial", true);
  return object.str();
}

std::string to_json(const Table& table) {
  std::vector<std::string> rows;
  rows.reserve(table.rows.size());
  for (const Row& row : table.rows) rows.push_back(to_json(row));
  return fmt::format("{{\n  \"format\": {},\n  \"meta\": {},\n  \"rows\": {}\n}}\n", kFormat, to_json(table.meta),
                     json_lines(rows));
}

}  // namespace fusekit::results
