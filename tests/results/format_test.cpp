#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <random>

#include "results/csv.h"
#include "results/json_format.h"
#include "support.h"

namespace fusekit::results {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string fixture() { return read_file(FUSEKIT_TEST_DATA "/format_1.json"); }

std::string fixture_with(const std::string& part, const std::string& replacement) {
  std::string text = fixture();
  return text.replace(text.find(part), part.size(), replacement);
}

std::string refusal(const std::string& json) {
  return file_error([&] { static_cast<void>(parse_table(json, "a.json")); });
}

// Tables with every field set at random. Figures have three digits, which every field keeps.
class RandomTables {
 public:
  explicit RandomTables(unsigned seed) : random_(seed) {}

  Table table() {
    Table result;
    result.meta = {text(), text(),  flag(),    text(), text(),
                   text(), text(),  random_(), text(), {maybe(), maybe(), metrics()},
                   text(), params()};
    for (auto count = below(6); count > 0; --count) result.rows.push_back(row());
    return result;
  }

 private:
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  bool flag() { return below(2) == 0; }
  std::int64_t integer() { return static_cast<std::int64_t>(random_()) >> below(64); }
  double figure() { return std::stod(std::to_string(below(1000)) + 'e' + std::to_string(integer() % 12)); }
  std::optional<double> maybe() { return flag() ? std::optional(figure()) : std::nullopt; }

  std::string text() {
    static const std::vector<std::string> pieces = {"a",    "rows", " ", "\"", "\\", "\n",
                                                    {'\0'}, "µ",    "😀", "}",  ",",  "=1"};
    std::string result;
    for (auto count = below(5); count > 0; --count) result += pieces[below(pieces.size())];
    return result;
  }

  Params params() {
    Params result;
    for (auto count = below(5); count > 0; --count) {
      const std::vector<Value> values = {flag(), integer(), 2.0, std::ldexp(static_cast<double>(integer()), -70),
                                         text()};
      result.set(text(), values[below(values.size())]);
    }
    return result;
  }

  std::vector<Metric> metrics() {
    std::vector<Metric> result;
    for (auto count = below(3); count > 0; --count) result.emplace_back(text() + std::to_string(count), figure());
    return result;
  }

  Row row() {
    Row result;
    for (auto* name : {&result.op, &result.dtype, &result.pass, &result.provider, &result.timing}) *name = text() + 'x';
    for (auto* words : {&result.label, &result.reason, &result.path}) *words = text();
    for (auto* value : {&result.median_us, &result.p20_us, &result.p80_us, &result.gb_per_s, &result.tflop_per_s,
                        &result.limit_fraction, &result.speedup, &result.error}) {
      *value = maybe();
    }
    for (auto count = below(4); count > 0; --count) result.samples_us.push_back(figure());
    if (flag()) result.kernels = integer();
    if (flag()) result.peak_bytes = integer();
    if (flag()) result.role = static_cast<Role>(below(2));
    result.params = params();
    result.status = static_cast<Status>(below(5));
    result.warm = flag();
    result.throttled = flag();
    result.metrics = metrics();
    return result;
  }

  std::mt19937_64 random_;
};

TEST(Params, KeepTheirOrderButMatchInAny) {
  Params params = {{"rows", std::int64_t{2}}, {"activation", "relu"}, {"eps", 1e-6}};
  params.set("rows", std::int64_t{4});
  EXPECT_EQ(to_string(params), "rows=4 activation=relu eps=1e-06");
  EXPECT_EQ(identity(params), identity({{"eps", 1e-6}, {"activation", "relu"}, {"rows", 4.0}}));
  EXPECT_NE(identity({{"a", "1 b=2"}}), identity({{"a", "1"}, {"b", "2"}}));
  EXPECT_EQ(params.number("rows"), 4);
  EXPECT_THROW(static_cast<void>(params.integer("eps")), std::invalid_argument);
  EXPECT_THROW(static_cast<void>(params.flag("bias")), std::invalid_argument);
}

TEST(Speedup, IsOverTheFastestBaselineThatPassed) {
  const Table table = make_table({make_row(1, "fused", 2), make_row(1, "fused:tile", 1), make_row(1, "torch", 8),
                                  make_row(1, "aten", 3), with_status(make_row(1, "other", 1), Status::kFailed),
                                  make_row(2, "fused", 2)});
  EXPECT_EQ(table.rows[0].speedup, 1.5);
  EXPECT_EQ(table.rows[1].speedup, 3);
  EXPECT_EQ(table.rows[2].speedup, std::nullopt);
  EXPECT_EQ(table.rows[5].speedup, std::nullopt);
}

TEST(Format, ReadsFormatOne) {
  const auto [meta, rows] = parse_table(fixture(), "fixture");
  EXPECT_EQ(meta.device, "Test GPU");
  EXPECT_TRUE(meta.dirty);
  EXPECT_THAT(meta.ceilings.gemm_tflop_per_s, ElementsAre(Metric("fp16", 700)));
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(describe_case(rows[0]), "rms_norm rows=128 hidden=4096 in_place=false eps=1e-06 bf16 fwd");
  EXPECT_EQ(rows[0].median_us, 2.5);
  EXPECT_THAT(rows[0].samples_us, ElementsAre(2.4, 2.5, 2.5, 2.5, 2.6));
  EXPECT_EQ(describe_status(rows[2]), "failed (y has a NaN)");
  EXPECT_EQ(rows[3].status, Status::kOutOfMemory);
}

TEST(Format, WritesFormatOneByteForByte) { EXPECT_EQ(to_json(parse_table(fixture(), "fixture")), fixture()); }

TEST(Format, EveryCommittedTableOpensWhole) {
  int tables = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(FUSEKIT_RESULTS)) {
    if (entry.path().extension() != ".json") continue;
    const std::string json = read_file(entry.path());
    const Table table = parse_table(json, entry.path());
    EXPECT_TRUE(nlohmann::ordered_json::parse(to_json(table)) == nlohmann::ordered_json::parse(json)) << entry.path();
    EXPECT_TRUE(to_csv(table) == read_file(std::filesystem::path(entry.path()).replace_extension(".csv")))
        << entry.path();
    ++tables;
  }
  EXPECT_GT(tables, 0);
}

TEST(Format, ARoleDecidesAndWithoutOneTheNameDoes) {
  const auto first_row = [](const std::string& provider) {
    return parse_table(fixture_with(R"("provider":"fused")", R"("provider":)" + provider), "a.json").rows.at(0);
  };
  EXPECT_TRUE(first_row(R"("fused:tile")").is_candidate());
  EXPECT_FALSE(first_row(R"("mine")").is_candidate());
  EXPECT_TRUE(first_row(R"("mine","role":"candidate")").is_candidate());
  EXPECT_FALSE(first_row(R"("fused","role":"baseline")").is_candidate());
  EXPECT_THAT(file_error([&] { first_row(R"("mine","role":"judge")"); }), HasSubstr("rows[0].role must be"));
  EXPECT_THAT(to_csv(make_table({first_row(R"("mine","role":"candidate")")})),
              AllOf(HasSubstr(",role\n"), testing::EndsWith(",candidate\n")));
}

TEST(Format, EveryCommittedTableGivesItsSpeedupsAgain) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(FUSEKIT_RESULTS)) {
    if (entry.path().extension() != ".json") continue;
    const std::vector<Row> stored = parse_table(read_file(entry.path()), entry.path()).rows;
    std::vector<Row> rows = stored;
    for (Row& row : rows) row.speedup.reset();
    fill_speedups(rows);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const double speedup = stored[i].speedup.value_or(0);
      ASSERT_NEAR(rows[i].speedup.value_or(0), speedup, 1e-3 * speedup) << entry.path() << ", row " << i;
    }
  }
}

TEST(Format, RandomTablesSurviveWritingAndReading) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    const Table table = RandomTables(seed).table();
    const std::string json = to_json(table);
    ASSERT_TRUE(parse_table(json, "random") == table) << "seed " << seed << '\n' << json;
    ASSERT_EQ(count_in(json, "\n"), table.rows.empty() ? 5 : table.rows.size() + 6) << "one row a line; seed " << seed;
  }
}

TEST(Format, RoundsMeasurementsAndWritesOnlyValidJson) {
  Row row = make_row(1, "fused", 1.0 / 3);
  row.error = std::numeric_limits<double>::quiet_NaN();
  row.gb_per_s = std::numeric_limits<double>::infinity();
  row.reason = "bad \xff byte";
  const Row back = parse_row(to_json(row), "row");
  EXPECT_EQ(back.median_us, 0.33333);
  EXPECT_EQ(back.error, std::nullopt);
  EXPECT_EQ(back.gb_per_s, std::nullopt);
  EXPECT_EQ(back.reason, "bad \uFFFD byte");
}

TEST(Format, RefusesANewerFormatWhateverItsRowsAre) {
  EXPECT_THAT(refusal(fixture_with("\"format\": 1", "\"format\": 2")), HasSubstr("a.json: format 2 is newer"));
  EXPECT_THAT(refusal(R"({"rows": [{"op": 5}], "format": 3})"), HasSubstr("a.json: format 3 is newer"));
}

TEST(Format, ToleratesWhatALaterVersionMayAdd) {
  const Table table = parse_table(fixture(), "a");
  EXPECT_TRUE(parse_table(fixture_with("\"meta\"", R"("notes": [{"rows": [{}]}], "meta")"), "a") == table);
  EXPECT_TRUE(parse_table(fixture_with("\"op\"", R"("power": {"watts": [1]}, "op")"), "a") == table);
  EXPECT_TRUE(parse_table("\xEF\xBB\xBF" + fixture(), "a") == table);
  EXPECT_EQ(describe_status(parse_table(fixture_with("\"ok\"", "\"timeout\""), "a").rows[0]), "error (timeout)");
}

TEST(Format, NamesTheFileAndThePlaceOfAFault) {
  EXPECT_EQ(refusal(fixture_with("\"median_us\":5", "\"median_us\":\"5\"")),
            "a.json: rows[1].median_us must be a number");
  EXPECT_THAT(refusal(fixture_with("[2.4,", "[-2.4,")), HasSubstr("rows[0].samples_us must be a list of times"));
  EXPECT_THAT(refusal(fixture_with("\"m\":2048", "\"m\":[1]")), HasSubstr("rows[2].params.m must be"));
  EXPECT_THAT(refusal(fixture_with("\"op\":\"matmul\",", "")), HasSubstr("rows[2].op must be"));
  EXPECT_THAT(refusal(fixture_with("\"seed\":7", "\"seed\":[]")), HasSubstr("meta.seed must be"));
  EXPECT_THAT(refusal(fixture_with("  \"rows\"", "<<<<<<< HEAD")), AllOf(HasSubstr("a.json"), HasSubstr("line 4")));
  EXPECT_THAT(refusal(R"({"format": 1, "rows": [3]})"), HasSubstr("rows must be a list of objects"));
  EXPECT_THAT(refusal(R"({"format": "one"})"), HasSubstr("unknown format"));
  EXPECT_THAT(refusal("[1]"), HasSubstr("not a result table"));
  EXPECT_THAT(refusal(std::string(100'000, '[')), HasSubstr("nested too deeply"));
}

TEST(Format, NeverTakesAFileCutShortForAWholeOne) {
  const std::string text = fixture();
  for (std::size_t size = 0; size + 1 < text.size(); ++size) {
    ASSERT_THAT(refusal(text.substr(0, size)), HasSubstr("not valid JSON")) << size;
  }
}

}  // namespace
}  // namespace fusekit::results
