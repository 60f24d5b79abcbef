#include "support.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "results/json_format.h"

namespace fusekit::results {

namespace fs = std::filesystem;

Row make_row(std::int64_t rows, const std::string& provider, double median_us, double spread) {
  Row row;
  row.op = "rms_norm";
  row.params = {{"rows", rows}, {"hidden", std::int64_t{4096}}};
  row.dtype = "bf16";
  row.pass = "fwd";
  row.provider = provider;
  row.timing = "graph";
  std::vector<double> samples;
  for (int step = -7; step <= 7; ++step) samples.push_back(median_us * (1 + spread * step / 7));
  row.set_samples(samples);
  row.gb_per_s = 1000 / median_us;
  row.limit_fraction = 0.5;
  row.error = 1.7e-3;
  return row;
}

Row with_status(Row row, Status status, const std::string& reason) {
  row.status = status;
  row.reason = reason;
  row.set_samples({});
  row.gb_per_s = row.limit_fraction = row.error = std::nullopt;
  return row;
}

Table make_table(std::vector<Row> rows, const std::string& name) {
  Table table;
  table.meta.name = name;
  table.meta.device = "Test GPU";
  table.meta.distribution = "normal";
  table.rows = std::move(rows);
  fill_speedups(table.rows);
  return table;
}

std::string file_error(const std::function<void()>& action) {
  try {
    action();
  } catch (const FileError& error) {
    return error.what();
  }
  return "no error";
}

std::string logged(const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  action();
  return testing::internal::GetCapturedStderr();
}

std::size_t count_in(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + part.size())) ++count;
  return count;
}

void InTemporaryFolder::SetUp() {
  folder_ = (fs::temp_directory_path() / "fusekit-test-XXXXXX").string();
  ASSERT_NE(::mkdtemp(folder_.data()), nullptr);
  fs::current_path(folder_);
}

void InTemporaryFolder::TearDown() {
  fs::current_path(home_);
  fs::remove_all(folder_);
}

void InTemporaryFolder::write(const fs::path& path, const std::string& text) {
  if (path.has_parent_path()) fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << text;
}

void InTemporaryFolder::write(const fs::path& path, const Table& table) { write(path, to_json(table)); }

std::vector<std::string> InTemporaryFolder::list(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

}  // namespace fusekit::results
