#include "compare/duel.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "compare/rounds.h"
#include "config/config.h"
#include "log/log.h"

namespace fusekit::app {
namespace {

using results::Row;

constexpr std::chrono::milliseconds kRowBudget{500};

/// A shorter sample would show the caches that the other process left cold, so an uncounted sample goes before it.
constexpr double kLongSampleUs = 1000;

/// One worker's part in a duel. If the worker is lost, the remaining requests do nothing, and the next `enter` leaves
/// the culprit out.
class Contestant {
 public:
  Contestant(Worker& worker, const config::Case& item, Timing timing)
      : worker_(worker), item_(item), settings_{.timing = timing} {}

  void enter() {
    lost_ = false;
    lanes_.clear();
    if (gave_up_) return;
    inside_ = true;
    const Message reply = ask({"enter", encode(settings_), encode(item_)});
    for (std::size_t i = 1; inside_ && i < reply.size(); i += 2) {
      lanes_[reply[i]] = std::max(lanes_[reply[i]], std::stoi(reply.at(i + 1)));
    }
  }

  void resize(const std::string& provider, int calls) {
    if (lanes_.at(provider) != calls) ask({"resize", provider, std::to_string(calls)});
  }

  std::optional<double> sample(const std::string& provider) {
    const Message reply = ask({"sample", provider});
    if (reply.size() < 2) return std::nullopt;
    double us = 0;
    std::from_chars(reply[1].data(), reply[1].data() + reply[1].size(), us);
    return us;
  }

  /// A row without a rival still needs a time, so each lane gets a last sample.
  void leave() {
    for (const auto& [provider, calls] : lanes_) sample(provider);
    ask({"leave"});
  }

  /// The calls in one sample, by provider.
  [[nodiscard]] const std::map<std::string, int>& lanes() const { return lanes_; }
  [[nodiscard]] bool lost() const { return lost_; }
  [[nodiscard]] std::vector<Row>& rows() { return rows_; }

  [[nodiscard]] bool short_of_memory() const {
    return std::ranges::count(rows_, results::Status::kOutOfMemory, &Row::status) > 0;
  }

 private:
  Message ask(const Message& request) {
    if (!inside_) return {};
    try {
      Message reply = worker_.ask(request);
      inside_ = reply.at(0) != "rows";
      if (!inside_) rows_ = decode_rows(reply);
      return reply;
    } catch (const WorkerLost& lost) {
      inside_ = false;
      lost_ = true;
      gave_up_ = !settings_.casualties.emplace(lost.provider, lost.what()).second;
      if (gave_up_) rows_ = stand_in_rows({&item_, 1}, settings_.timing, {results::Status::kError, lost.what()});
      return {};
    }
  }

  Worker& worker_;
  const config::Case& item_;
  RunSettings settings_;
  std::map<std::string, int> lanes_;
  std::vector<Row> rows_;
  bool inside_ = false;  // between `enter` and the rows
  bool lost_ = false;
  bool gave_up_ = false;
};

std::optional<Rounds> race(Contestant& old_side, Contestant& new_side, const std::string& provider) {
  // Both sides make as many calls in a sample, so that its fixed cost is shared out alike.
  const int calls = std::max(old_side.lanes().at(provider), new_side.lanes().at(provider));
  old_side.resize(provider, calls);
  new_side.resize(provider, calls);
  const bool is_short = old_side.sample(provider).value_or(0) * calls < kLongSampleUs;
  const auto timer_of = [&](Contestant& side) -> Timer {
    return [&] {
      if (is_short) side.sample(provider);
      return side.sample(provider);
    };
  };
  return take_rounds(timer_of(old_side), timer_of(new_side), kRowBudget);
}

void replace_samples(std::vector<Row>& rows, const std::string& provider, const std::vector<double>& samples) {
  const auto row = std::ranges::find(rows, provider, &Row::provider);
  if (row == rows.end() || !row->timed()) return;
  const double own_us = row->time_us();
  row->set_samples(samples);
  for (std::optional<double>* rate : {&row->gb_per_s, &row->tflop_per_s}) {
    if (*rate) **rate *= own_us / row->time_us();
  }
}

void fight(Contestant& old_side, Contestant& new_side, bool new_first) {
  std::map<std::string, Rounds> raced;
  do {
    raced.clear();
    (new_first ? new_side : old_side).enter();
    (new_first ? old_side : new_side).enter();
    for (const auto& [provider, calls] : new_side.lanes()) {
      if (!old_side.lanes().contains(provider)) continue;
      if (auto rounds = race(old_side, new_side, provider)) raced[provider] = std::move(*rounds);
    }
    old_side.leave();
    new_side.leave();
  } while (old_side.lost() || new_side.lost());
  for (const auto& [provider, rounds] : raced) {
    replace_samples(old_side.rows(), provider, rounds.old_us);
    replace_samples(new_side.rows(), provider, rounds.new_us);
  }
}

void run_alone(Contestant& side) {
  do {
    side.enter();
    side.leave();
  } while (side.lost());
}

}  // namespace

Duel duel(Worker& old_worker, Worker& new_worker, const config::Case& item, Timing timing, bool new_first) {
  Contestant old_side(old_worker, item, timing);
  Contestant new_side(new_worker, item, timing);
  fight(old_side, new_side, new_first);
  if (old_side.short_of_memory() || new_side.short_of_memory()) {
    // A build is out of memory only if it is so with the device to itself.
    logging::warn(config::describe(item), ": the two builds do not fit in memory together, so they are only checked");
    run_alone(old_side);
    run_alone(new_side);
    for (Row& row : new_side.rows()) {
      row.set_samples({});
      row.gb_per_s = row.tflop_per_s = std::nullopt;
    }
  }
  return {std::move(old_side.rows()), std::move(new_side.rows())};
}

}  // namespace fusekit::app
