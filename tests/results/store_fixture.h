// Runs of made-up cases through a RunStore, in a temporary folder.
#pragma once

#include <algorithm>

#include "results/json_format.h"
#include "results/run_store.h"
#include "support.h"

namespace fusekit::results {

class Store : public InTemporaryFolder {
 protected:
  Store() {
    options_.folder = "out";
    options_.meta = make_table({}, "a").meta;
    options_.meta.config = "configs/a.json";
    options_.meta.fingerprint = fingerprint({"build", "config"});
  }

  /// The options of a run of cases 1 to `count`.
  [[nodiscard]] StoreOptions options_for(int count) const {
    StoreOptions options = options_;
    for (int i = 1; i <= count; ++i) options.cases.push_back(make_row(i, "", 1));
    return options;
  }

  /// Goes through cases 1 to `count` as a run does, and returns how many had to be measured.
  static int measure(RunStore& store, int count, double median_us = 2) {
    store.begin();
    int measured = 0;
    for (int i = 1; i <= count; ++i) {
      if (store.state(make_row(i, "", 1)) == CaseState::kDone) continue;
      store.record({make_row(i, "fused", median_us), make_row(i, "torch", 8)});
      ++measured;
    }
    return measured;
  }

  int complete_run(int count, double median_us = 2) const {
    RunStore store(options_for(count));
    if (store.completed()) return 0;
    const int measured = measure(store, count, median_us);
    store.finish({});
    return measured;
  }

  void interrupted_run(int count, int of = 3) const {
    RunStore store(options_for(of));
    measure(store, count);
  }

  /// How many of cases 1 to `count` a run would not have to measure.
  [[nodiscard]] std::size_t finished_cases(int count) const {
    const StoreOptions options = options_for(count);
    const RunStore store(options);
    return std::ranges::count(options.cases, CaseState::kDone, [&](const Row& item) { return store.state(item); });
  }

  [[nodiscard]] std::string refusal(int count = 1) const {
    return file_error([&] { const RunStore store(options_for(count)); });
  }

  static Table saved(const std::string& file = "out/a.json") { return parse_table(read_file(file), file); }

  StoreOptions options_;
};

}  // namespace fusekit::results
