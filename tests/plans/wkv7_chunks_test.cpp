// The plans of wkv7's chunked kernels: every token lies in one segment, and no two chunks or cuts share a slot.
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <vector>

#include "rwkv7/chunked/plan.h"
#include "rwkv7/spread.h"

namespace fusekit::rwkv7::chunked {
namespace {

constexpr DeviceInfo kHopper{0, 132, 90, 227 * 1024};
constexpr DeviceInfo kOneSm{0, 1, 90, 227 * 1024};

Sequences batch_of(int64_t count, int64_t length) { return {count * length, length, {}}; }

Sequences packed(int64_t length, const std::vector<int64_t>& offsets) {
  return {length, length, {offsets.data(), std::ssize(offsets), 1, /*wide=*/true}};
}

void expect_within_bounds(const Plan& plan, const Segment& segment) {
  EXPECT_LT(segment.sequence, plan.count);
  EXPECT_TRUE(0 <= segment.rows.begin && segment.rows.begin <= segment.rows.end &&
              segment.rows.end <= plan.sequences.rows);
  EXPECT_LE(plan.first_checkpoint(segment) + ceil_div(segment.rows.end - segment.rows.begin, kChunk),
            plan.checkpoint_slots());
  if (segment.rows.end < segment.whole.end) {
    EXPECT_LT(plan.cut_slot(segment.rows.end), plan.cut_slots());
  }
}

void expect_sound(const Plan& plan) {
  std::vector<int64_t> reached(plan.count, -1);
  std::set<int64_t> checkpoints;
  std::set<int64_t> cuts;
  for (int64_t slot = 0; slot < plan.segment_slots(); ++slot) {
    const Segment segment = plan.segment_in(slot);
    if (!segment.exists()) continue;
    expect_within_bounds(plan, segment);
    int64_t& end = reached.at(segment.sequence);
    EXPECT_EQ(segment.rows.begin, end < 0 ? segment.whole.begin : end);
    EXPECT_EQ((segment.rows.begin - segment.whole.begin) % kChunk, 0);
    end = segment.rows.end;
    for (int64_t chunk = 0; chunk < ceil_div(end - segment.rows.begin, kChunk); ++chunk) {
      EXPECT_TRUE(checkpoints.insert(plan.first_checkpoint(segment) + chunk).second);
    }
    EXPECT_TRUE(end == segment.whole.end || cuts.insert(plan.cut_slot(end)).second);
  }
  for (int64_t sequence = 0; sequence < plan.count; ++sequence) {
    EXPECT_EQ(reached[sequence], plan.sequences.rows_of(sequence).end);
  }
}

void expect_sound_plans(const Sequences& sequences) {
  for (const int heads : {1, 12, 64}) {
    for (const DeviceInfo& device : {kHopper, kOneSm}) {
      const Plan forward = make_plan(sequences, heads, 64, Direction::Forward, device);
      const Plan backward = make_plan(sequences, heads, 64, Direction::Backward, device);
      expect_sound(forward);
      expect_sound(backward);
      EXPECT_EQ(forward.checkpoint_slots(), backward.checkpoint_slots());
    }
  }
}

std::vector<int64_t> random_offsets(unsigned seed, int64_t low, int64_t high) {
  std::mt19937 engine(seed);
  std::vector<int64_t> offsets(2 + engine() % 8);
  for (int64_t& offset : offsets) offset = std::uniform_int_distribution(low, high)(engine);
  return offsets;
}

TEST(Wkv7Chunks, SegmentsCoverABatch) {
  for (const int64_t count : {1, 3, 40}) {
    for (const int64_t length : {2, 15, 16, 17, 512, 513, 4099}) expect_sound_plans(batch_of(count, length));
  }
}

TEST(Wkv7Chunks, SegmentsCoverPackedSequences) {
  expect_sound_plans(packed(2500, {0, 0, 64, 65, 65, 2401, 2500, 2500}));
  for (const int64_t length : {3, 100, 700, 9000}) {
    for (unsigned seed = 0; seed < 20; ++seed) {
      std::vector<int64_t> offsets = random_offsets(seed, 0, length);
      std::ranges::sort(offsets);
      expect_sound_plans(packed(length, offsets));
    }
  }
}

TEST(Wkv7Chunks, WrongOffsetsStayWithinBounds) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const std::vector<int64_t> offsets = random_offsets(seed, -3000, 8000);
    const Plan plan = make_plan(packed(5000, offsets), 2, 64, Direction::Forward, kHopper);
    for (int64_t slot = 0; slot < plan.segment_slots(); ++slot) {
      if (const Segment segment = plan.segment_in(slot); segment.exists()) expect_within_bounds(plan, segment);
    }
  }
}

TEST(Wkv7Chunks, FewLongHeadsAreCutIntoOneWave) {
  for (const Direction direction : {Direction::Forward, Direction::Backward}) {
    for (const int heads : {8, 32, 64}) {
      const int64_t ctas = make_plan(batch_of(1, 32768), heads, 64, direction, kHopper).segment_slots() * heads;
      EXPECT_GT(ctas, kHopper.sm_count);
      EXPECT_LE(ctas, kHopper.sm_count * resident_ctas(direction, 64));
    }
    EXPECT_FALSE(make_plan(batch_of(8, 32768), 32, 64, direction, kHopper).cuts());
    EXPECT_FALSE(make_plan(batch_of(1, 100), 1, 64, direction, kHopper).cuts());
  }
}

TEST(Wkv7Chunks, NoSmTakesMoreThanItsShare) {
  constexpr int kNeeded = 50000;
  const auto held = [](int64_t ctas) {
    constexpr int kReserved = 1024;  // for each CTA
    return (kHopper.shared_bytes + kReserved) / (shared_bytes_to_spread(kNeeded, ctas, 3, kHopper) + kReserved);
  };
  EXPECT_EQ(held(132), 1);
  EXPECT_EQ(held(133), 2);
  EXPECT_EQ(held(396), 3);
  EXPECT_EQ(held(528), 2);
  EXPECT_EQ(held(100000), 3);
}

}  // namespace
}  // namespace fusekit::rwkv7::chunked
