#include "results/table_files.h"

#include <array>

#include "results/csv.h"
#include "results/files.h"
#include "results/json_format.h"
#include "results/render.h"

namespace fusekit::results {

std::filesystem::path TableFiles::path(std::string_view extension) const {
  return std::filesystem::path(stem_).concat(extension);
}

std::optional<Table> TableFiles::inspect() const {
  std::optional<Table> table;
  require_own_file(path(".json"), [&](std::string_view json) {
    try {
      table = parse_table(json, path(".json").string());
    } catch (const NotATable&) {
      return false;
    } catch (const FileError& error) {
      throw FileError(std::string(error.what()) + "; move the file away, or choose another --out");
    }
    return !table->meta.device.empty();
  });
  require_own_file(path(".csv"), is_table_csv);
  require_own_file(path(".md"), is_table_markdown);
  return table;
}

void TableFiles::write(const Table& table) const {
  replace_files(std::array<FileContent, 3>{
      {{path(".csv"), to_csv(table)}, {path(".md"), to_markdown(table)}, {path(".json"), to_json(table)}}});
}

}  // namespace fusekit::results
