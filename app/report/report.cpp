#include "report/report.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "log/log.h"
#include "report/canvas.h"
#include "report/page.h"
#include "report/plots.h"
#include "results/files.h"
#include "results/sources.h"

namespace fusekit::report {
namespace {

using results::Table;

constexpr std::size_t kLongestStem = 180;

// Hands out file names that say what a plot shows, are safe whatever the names in a table are, and never repeat.
class FileNames {
 public:
  std::string next(const std::string& subject, const std::string& kind) {
    std::string stem;
    for (const unsigned char c : subject.substr(0, kLongestStem) + ' ' + kind) {
      if (c < 0x80 && (std::isalnum(c) != 0 || c == '_')) {
        stem += static_cast<char>(std::tolower(c));
      } else if (!stem.empty() && stem.back() != '-') {
        stem += '-';
      }
    }
    const int use = ++uses_[stem];
    return (use == 1 ? stem : stem + '.' + std::to_string(use)) + ".svg";
  }

 private:
  std::map<std::string, int> uses_;
};

bool has_speedup(const Panel& panel) {
  return std::ranges::any_of(panel.cases, [](const results::CaseRows& rows) {
    return main_row(rows).is_candidate() && fastest_baseline(rows) != nullptr;
  });
}

// Draws the plots of one table.
class Illustrator {
 public:
  Illustrator(const Table& table, FileNames& names) : chapter_{&table, {}}, names_(&names) {
    for (const results::Row& row : table.rows) {
      for (const auto& [name, value] : row.params) values_[{row.op, name}].insert(value);
    }
  }

  Chapter draw() && {
    for (const Panel& panel : make_panels(chapter_.table->rows)) {
      if (panel.axes.empty()) {
        const Quantity quantity = main_quantity(panel);
        add(panel, name_of(quantity), bar_plot(panel, quantity, subtitle(panel)), false);
      } else if (panel.axes.size() == 1) {
        add_lines(panel, false);
      } else {
        if (has_speedup(panel)) add(panel, "speedup", heat_map(panel, subtitle(panel)), false);
        for (const Panel& slice : panel.slices()) add_lines(slice, true);
      }
    }
    return std::move(chapter_);
  }

 private:
  [[nodiscard]] std::string subtitle(const Panel& panel) const {
    return to_string(panel.constants()) + '\n' + chapter_.table->meta.device + ", " + panel.first().timing + " timing";
  }

  void add_lines(const Panel& panel, bool is_slice) {
    if (panel.providers().empty()) return;
    const Quantity rate = main_quantity(panel);
    if (rate != Quantity::kTime) add(panel, name_of(rate), line_plot(panel, rate, subtitle(panel)), is_slice);
    add(panel, name_of(Quantity::kTime), line_plot(panel, Quantity::kTime, subtitle(panel)), is_slice);
  }

  void add(const Panel& panel, const std::string& kind, std::string svg, bool is_slice) {
    const std::string& name = chapter_.table->meta.name;
    const std::string& op = panel.first().op;
    results::Params telling;  // what sets this plot apart from the op's others
    for (const auto& [param, value] : panel.constants()) {
      if (values_.at({op, param}).size() > 1) telling.set(param, value);
    }
    const std::string subject = (name == op ? "" : name + ' ') + panel.title() + ' ' + to_string(telling);
    std::vector<const results::Row*> shown;
    for (const results::CaseRows& rows : panel.cases) {
      if (panel.axes.size() == 2) {
        shown.push_back(&main_row(rows));  // a heat map shows one candidate
      } else {
        shown.insert(shown.end(), rows.begin(), rows.end());
      }
    }
    chapter_.figures.push_back({op, names_->next(subject, kind), std::move(svg), std::move(shown), is_slice});
  }

  Chapter chapter_;
  FileNames* names_;
  std::map<std::pair<std::string, std::string>, std::set<results::Value>> values_;  // by op and param
};

void write_report(const Options& options) {
  std::vector<Table> tables;
  for (const std::string& source : options.results) {
    for (auto& [table, updates] : results::load_tables(source)) {
      if (!updates.empty())
        logging::info(table.meta.name, ": leaving out a narrowed or untimed run; name its file to plot it");
      tables.push_back(std::move(table));
    }
  }

  FileNames names;
  std::vector<Chapter> chapters;
  std::vector<results::FileContent> files;
  for (const Table& table : tables) {
    chapters.push_back(Illustrator(table, names).draw());
    for (const Figure& figure : chapters.back().figures) files.push_back({options.out / figure.file_name, figure.svg});
  }
  for (const results::FileContent& plot : files) results::require_own_file(plot.path, Canvas::is_image);
  files.push_back({options.out / "index.html", make_page(chapters)});
  results::require_own_file(files.back().path, is_page);

  results::make_folder(options.out);
  replace_files(files);
  logging::info("wrote ", files.back().path.string(), " and ", files.size() - 1,
                files.size() == 2 ? " plot" : " plots");
}

}  // namespace

int run(const Options& options) {
  if (options.results.empty() || options.out.empty()) {
    logging::error("a report needs results to read and a folder for --out");
    return 2;
  }
  try {
    write_report(options);
    return 0;
  } catch (const results::FileError& error) {
    logging::error(error.what());
    return 2;
  }
}

}  // namespace fusekit::report
