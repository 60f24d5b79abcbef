// Sweeps, --set and --filter, and properties that hold for seeded random configs.
#include <array>
#include <random>
#include <set>

#include "fixture.h"

namespace fusekit::config {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::vector<std::int64_t> rows_of(const std::string& rows) {
  std::vector<std::int64_t> sizes;
  for (const Case& item : cases_of(with_rows(rows))) sizes.push_back(item.params.integer("rows"));
  return sizes;
}

TEST(ConfigExpansion, CrossesListsWithPassesFastest) {
  EXPECT_THAT(described(cases_of(with_rows("[2, 1]", R"(, "dtypes": ["half"], "passes": ["bwd", "fwd"])"))),
              ElementsAre("rms_norm rows=2 hidden=8 in_place=false fp16 bwd",
                          "rms_norm rows=2 hidden=8 in_place=false fp16 fwd",
                          "rms_norm rows=1 hidden=8 in_place=false fp16 bwd",
                          "rms_norm rows=1 hidden=8 in_place=false fp16 fwd"));
}

TEST(ConfigExpansion, RangesIncludeBothEnds) {
  EXPECT_THAT(rows_of(R"({"pow2": [2, 16]})"), ElementsAre(2, 4, 8, 16));
  EXPECT_THAT(rows_of(R"({"range": [0, 2]})"), ElementsAre(0, 1, 2));
  EXPECT_THAT(rows_of(R"([7, {"range": [1, 11, 3]}, {"pow2": [4, 4]}])"), ElementsAre(7, 1, 4, 10));
}

TEST(ConfigExpansion, OptionsKeepTheirTypes) {
  const Case item = cases_of(with_options(R"("scale": 2, "splits": "4", "kernel": "Tile 64x64")")).at(0);
  EXPECT_EQ(*item.params.find("scale"), results::Value(2.0));
  EXPECT_EQ(item.params.integer("splits"), 4);
  EXPECT_EQ(item.params.text("kernel"), "tile 64x64");
  EXPECT_EQ(item.params.text("activation"), "none");
}

constexpr std::string_view kTwoOps = R"({"benchmarks": [
  {"op": "rms_norm", "passes": ["fwd", "fwd+bwd"], "shapes": {"rows": [1, 16], "hidden": 8}},
  {"op": "matmul", "shapes": [{"m": 1, "k": 2, "n": 3, "label": "BERT"}, {"m": 4, "k": 2, "n": 3}]}]})";

std::vector<std::string> after_set(const std::vector<std::string>& assignments) {
  std::array configs = {parse(kTwoOps)};
  for (const std::string& assignment : assignments) apply_set(configs, assignment);
  return described(expand(configs[0]));
}

TEST(ConfigSet, ReplacesValuesWhereTheNameIsKnown) {
  EXPECT_THAT(after_set({"ROWS=5, 6", "m=9", "activation=GELU", "dtype=float32", "passes=bwd"}),
              ElementsAre("rms_norm rows=5 hidden=8 in_place=false fp32 bwd",
                          "rms_norm rows=6 hidden=8 in_place=false fp32 bwd",
                          "matmul m=9 k=2 n=3 activation=gelu kernel=auto splits=1 scale=1 fp32 bwd BERT"));
}

TEST(ConfigSet, LeavesOutCasesThatLackThePass) {
  EXPECT_THAT(after_set({"rows=5", "m=9", "in_place=false,true", "pass=bwd"}),
              ElementsAre("rms_norm rows=5 hidden=8 in_place=false bf16 bwd", HasSubstr("matmul")));
  EXPECT_THAT(refusal_from([&] { after_set({"in_place=true"}); }), HasSubstr("no backward"));
}

TEST(ConfigSet, RefusesMistakes) {
  const auto refusal_of = [](const std::string& text) { return refusal_from([&] { after_set({text}); }); };
  EXPECT_THAT(refusal_of("rows"), StartsWith("--set 'rows': expected NAME=VALUE"));
  EXPECT_THAT(refusal_of("row=1"), HasSubstr("did you mean 'rows'?"));
  EXPECT_THAT(refusal_of("rows="), HasSubstr("'' is not a size"));
  EXPECT_THAT(refusal_of("rows=1,-2"), HasSubstr("'-2' is negative"));
  EXPECT_THAT(refusal_of("hidden=4,096"), HasSubstr("'096' has a leading zero"));
  EXPECT_THAT(refusal_of("hidden=1, 000"), HasSubstr("has a leading zero"));
  EXPECT_EQ(refusal_of("hidden=0,0.0,40"), "(accepted)");

  std::string thousand = "=1";
  for (int size = 2; size <= 1000; ++size) thousand += "," + std::to_string(size);
  EXPECT_THAT(refusal_from([&] { after_set({"m" + thousand, "n" + thousand}); }), HasSubstr("limit of 1000000 cases"));
}

TEST(ConfigFilter, KeepsCasesThatMatchEveryWord) {
  const std::vector<std::pair<std::string_view, std::size_t>> counts = {
      {"", 6},
      {"norm", 4},
      {"bert", 1},
      {"rows=1", 2},
      {"rows=16 bwd", 1},
      {"fwd", 6},
      {"pass=fwd", 4},
      {"op=MATMUL m=4", 1},
      {"norm matmul", 0},
      {"label=bert", 1},
      {"dtype=torch.bfloat16", 6},
      {"pass=forward", 4},
      {"rows=1.6e1", 2},
      {"scale=1.0", 2},
  };
  for (const auto& [text, count] : counts) {
    std::vector<Case> cases = cases_of(kTwoOps);
    apply_filter(cases, text);
    EXPECT_EQ(cases.size(), count) << text;
  }
}

// A random list of sizes in random spellings, and the sizes that it stands for.
struct RandomSizes {
  explicit RandomSizes(std::mt19937& random) {
    const auto upto = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
    for (int entries = upto(3); entries > 0; --entries) {
      const int first = upto(20);
      const int step = upto(4);
      const int last = first + upto(9);
      const std::string text = std::to_string(first);
      if (upto(3) == 1) {
        json += R"({"range": [)" + text + "," + std::to_string(last) + "," + std::to_string(step) + "]},";
        for (int size = first; size <= last; size += step) sizes.insert(size);
      } else {
        json += std::array{text, text + ".0", '"' + text + '"'}.at(upto(3) - 1) + ", /* , */";
        sizes.insert(first);
      }
    }
    json += "]";
  }

  std::string json = "[";
  std::set<std::int64_t> sizes;
};

TEST(ConfigProperty, CasesAreTheUnionOfEachShapesProductWithoutRepeats) {
  using Point = std::array<std::int64_t, 2>;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::string shapes;
    std::set<Point> expected;
    for (unsigned shape = 0; shape <= seed % 3; ++shape) {
      const RandomSizes rows(random);
      const RandomSizes hidden(random);
      shapes += R"({"hidden": )" + hidden.json + R"(, "rows": )" + rows.json + "},";
      for (const auto row : rows.sizes) {
        for (const auto width : hidden.sizes) expected.insert({row, width});
      }
    }
    const auto cases = cases_of(benchmark(R"("op": "rms_norm", "shapes": [)" + shapes + "]"));
    std::set<Point> found;
    for (const Case& item : cases) found.insert({item.params.integer("rows"), item.params.integer("hidden")});
    ASSERT_EQ(found, expected) << "seed " << seed;
    ASSERT_EQ(cases.size(), expected.size()) << "seed " << seed;
  }
}

TEST(ConfigProperty, ADamagedFileIsReadOrRefusedByName) {
  for (unsigned seed = 0; seed < 5000; ++seed) {
    std::mt19937 random(seed);
    std::string text(kTwoOps);
    for (unsigned edits = 0; edits <= seed % 3; ++edits) {
      constexpr std::string_view kSyntax = "{}[]\",:/*#\\-.e09 \n\xFF";
      text[random() % text.size()] = kSyntax[random() % kSyntax.size()];
    }
    if (seed % 5 == 0) text.resize(random() % text.size());
    ASSERT_THAT(refusal(text), ::testing::AnyOf("(accepted)", StartsWith("dir/test.json: "))) << "seed " << seed;
  }
}

}  // namespace
}  // namespace fusekit::config
