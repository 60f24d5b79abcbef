#include "report/report.h"

#include "report/panels.h"
#include "report/quantity.h"
#include "report/scale.h"
#include "results/files.h"
#include "support.h"

namespace fusekit::results {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Sizes = std::vector<std::int64_t>;

void add_case(std::vector<Row>& rows, std::int64_t count, std::int64_t hidden, const std::string& label = "") {
  for (Row row : {make_row(count, "fused", 2), make_row(count, "torch", 3)}) {
    row.params.set("hidden", hidden);
    row.label = label;
    rows.push_back(row);
  }
}

std::vector<Row> sweep(const Sizes& counts, const Sizes& widths) {
  std::vector<Row> rows;
  for (const std::int64_t count : counts) {
    for (const std::int64_t hidden : widths) add_case(rows, count, hidden);
  }
  return rows;
}

class Report : public InTemporaryFolder {
 protected:
  // Returns the page.
  static std::string draw(const Table& table) {
    write("a.json", table);
    EXPECT_EQ(report::run({{"a.json"}, "out"}), 0);
    return read_file("out/index.html");
  }
};

TEST_F(Report, ASweepGetsLinesWithBandsAndTheLimit) {
  const std::string page = draw(make_table(sweep({1, 2, 4, 8}, {64}), "rms_norm"));
  EXPECT_THAT(list("out"), ElementsAre("index.html", "rms_norm-bf16-fwd-bandwidth.svg", "rms_norm-bf16-fwd-time.svg"));
  const std::string plot = read_file("out/rms_norm-bf16-fwd-time.svg");
  EXPECT_EQ(count_in(plot, "<polygon"), 2);
  EXPECT_EQ(count_in(plot, "<circle"), 8);
  EXPECT_EQ(count_in(plot, "stroke-dasharray"), 2);  // the limit and its key
  EXPECT_THAT(plot, HasSubstr("<title>torch, rows=8: 3.00 µs</title>"));
  EXPECT_THAT(page, AllOf(HasSubstr(plot), HasSubstr("Summary"), HasSubstr(">1.50x<")));
}

TEST_F(Report, AFailedCaseBreaksItsLine) {
  std::vector<Row> rows = sweep({1, 2, 4, 8, 16}, {64});
  rows[4] = with_status(rows[4], Status::kFailed, "y has a NaN");
  EXPECT_THAT(draw(make_table(rows, "rms_norm")), HasSubstr("y has a NaN"));
  EXPECT_EQ(count_in(read_file("out/rms_norm-bf16-fwd-time.svg"), "<polygon"), 3);
}

TEST_F(Report, TwoAxesGetAHeatMapAndItsSlices) {
  draw(make_table(sweep({1, 2, 4}, {64, 128}), "rms_norm"));
  EXPECT_THAT(list("out"), AllOf(testing::SizeIs(6), Contains("rms_norm-bf16-fwd-hidden-128-time.svg")));
  EXPECT_EQ(count_in(read_file("out/rms_norm-bf16-fwd-speedup.svg"), "1.50x over torch"), 6);
}

TEST_F(Report, ListedShapesGetBars) {
  std::vector<Row> rows;
  add_case(rows, 1, 64, "small");
  add_case(rows, 8, 512, "large");
  for (Row& row : rows) row.tflop_per_s = 400;
  draw(make_table(rows, "rms_norm"));
  const std::string plot = read_file("out/rms_norm-bf16-fwd-flops.svg");
  EXPECT_THAT(plot, HasSubstr("large: rows=8 hidden=512"));
  EXPECT_EQ(count_in(plot, "400 TFLOP/s</title>"), 4);
}

TEST_F(Report, OpensWithFailuresAndThenLossesOfEveryCandidateWorstFirst) {
  std::vector<Row> rows = sweep({1, 2, 4}, {64, 128});
  rows[0].set_samples({4});
  rows[2] = with_status(rows[2], Status::kFailed, "y has a NaN");
  rows[5] = with_status(rows[5], Status::kFailed, "a baseline's fault");
  Row second = rows[6];
  second.provider = "mine";
  second.role = Role::kCandidate;
  second.set_samples({6});
  rows.push_back(second);
  const std::string page = draw(make_table(rows, "rms_norm"));
  const std::string losses = page.substr(0, page.find("Summary"));
  EXPECT_THAT(losses, AllOf(HasSubstr("Losses: 3 of 5 cases"), Not(HasSubstr("a baseline"))));
  EXPECT_THAT(losses, testing::ContainsRegex("y has a NaN.*0.500x</td><td><a href=\"#rms_norm-bf16-fwd-hidden-128-"
                                             ".*mine.*0.750x</td><td><a href=\"#rms_norm-bf16-fwd-speedup.svg"));
  EXPECT_THAT(draw(make_table(sweep({1}, {64}))), HasSubstr("Losses: 0 of 1 cases"));
}

TEST_F(Report, NamesStayTextAndThePageNeedsNothingElse) {
  const std::string name = "../<script>\"&\x01";
  Table table = make_table(sweep({1, 2, 4}, {64, 128}), name);
  add_case(table.rows, 1, 1, name);
  table.meta.device = name;
  for (Row& row : table.rows) {
    row.op = row.path = name;
    row.provider += name;
    row.params.set(name, name);
  }
  const std::string page = draw(table);
  EXPECT_THAT(page, HasSubstr("../&lt;script&gt;&quot;&amp; "));
  for (const char* part : {"\x01", "src=", "url(", "<link", "@import"}) EXPECT_THAT(page, Not(HasSubstr(part)));
  EXPECT_EQ(count_in(page, "<script"), 1);  // the page's own
  EXPECT_EQ(count_in(page, "href="), count_in(page, "href=\"#"));
  EXPECT_THAT(list("."), ElementsAre("a.json", "out"));
}

TEST_F(Report, OddFiguresGiveFiniteCoordinates) {
  std::vector<Row> rows = sweep({0, 1, 2, 1LL << 40U}, {64});
  rows[0].median_us = 1e300;
  rows[1].p20_us = 0;
  rows[2].limit_fraction = 0;
  rows[3].gb_per_s = -1;
  rows[4].set_samples({1e-300});
  draw(make_table(rows));
  for (const std::string& name : list("out")) {
    if (name.ends_with(".svg")) {
      EXPECT_THAT(read_file("out/" + name), AllOf(Not(HasSubstr("nan")), Not(HasSubstr("inf")))) << name;
    }
  }
}

TEST_F(Report, UntimedAndEmptyTablesGetAPageWithoutPlots) {
  EXPECT_THAT(draw(make_table({with_status(make_row(1, "fused", 1), Status::kOk)})), HasSubstr("not timed"));
  EXPECT_THAT(draw(make_table({})), HasSubstr("</html>"));
  EXPECT_THAT(list("out"), ElementsAre("index.html"));
}

TEST_F(Report, TablesOfOneNameKeepTheirOwnPlots) {
  write("a.json", make_table(sweep({1}, {64})));
  EXPECT_EQ(report::run({{"a.json", "a.json"}, "out"}), 0);
  EXPECT_EQ(list("out").size(), 3);
}

TEST_F(Report, ABadFileExitsWithTwoAndWritesNothing) {
  write("a.json", make_table({}));
  write("b.json", "{");
  EXPECT_THAT(logged([] { EXPECT_EQ(report::run({{"a.json", "b.json"}, "out"}), 2); }), HasSubstr("b.json"));
  EXPECT_THAT(logged([] { EXPECT_EQ(report::run({{"a.json"}, "b.json/out"}), 2); }), HasSubstr("b.json/out"));
  EXPECT_THAT(list("."), ElementsAre("a.json", "b.json"));
}

TEST_F(Report, ReplacesItsOwnFilesAndNoOthers) {
  const Table table = make_table(sweep({1, 2, 4}, {64}), "rms_norm");
  const std::string page = draw(table);
  EXPECT_EQ(draw(table), page);
  for (const std::string name : {"index.html", "rms_norm-bf16-fwd-time.svg"}) {
    std::filesystem::remove_all("site");
    write("site/" + name, "<svg>mine</svg>");
    EXPECT_THAT(logged([] {
                  EXPECT_EQ(report::run({{"a.json"}, "site"}), 2);
                }),
                HasSubstr("will not replace site/" + name));
    EXPECT_THAT(list("site"), ElementsAre(name));
    EXPECT_EQ(read_file("site/" + name), "<svg>mine</svg>");
  }
}

TEST(Panels, OptionsSplitThemAndOnlyCrossedSizesAreAxes) {
  std::vector<Row> rows = sweep({1, 2}, {64, 128, 256});
  for (const std::int64_t size : {1, 2, 4}) add_case(rows, size, 64 * size);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i].params.set("in_place", i >= 12);
  const std::vector<report::Panel> panels = report::make_panels(rows);
  ASSERT_EQ(panels.size(), 2);
  EXPECT_THAT(panels[0].axes, ElementsAre("hidden", "rows"));
  EXPECT_THAT(panels[1].axes, testing::IsEmpty());
}

TEST(Panels, ALabelWithASweepGetsItsOwn) {
  std::vector<Row> rows;
  for (const std::int64_t count : {1, 16, 77}) add_case(rows, count, 64, "model");
  add_case(rows, 1, 128, "first");
  add_case(rows, 1, 256, "second");
  const std::vector<report::Panel> panels = report::make_panels(rows);
  ASSERT_EQ(panels.size(), 2);
  EXPECT_EQ(panels[0].title(), "rms_norm bf16 fwd: model");
  EXPECT_THAT(panels[0].axes, ElementsAre("rows"));
  EXPECT_EQ(panels[1].cases.size(), 2);
}

TEST(Quantity, ARatesBandAndLimitAreTheTimesInverted) {
  Row row = make_row(1, "fused", 2);
  row.p20_us = 1;
  row.p80_us = 4;
  const auto [value, low, high] = report::read(row, report::Quantity::kBandwidth).value_or(report::Reading{});
  EXPECT_THAT((std::vector{low, value, high}), ElementsAre(250, 500, 1000));
  EXPECT_EQ(report::read_limit({&row}, report::Quantity::kBandwidth), 1000);
  EXPECT_EQ(report::read_limit({&row}, report::Quantity::kTime), 1);
}

TEST(Scale, HasRoundTicksAndSpacesSizesAsTheyGrow) {
  const auto labels = [](const report::Scale& scale) {
    std::string text;
    for (const report::Tick& tick : scale.ticks()) text += tick.label + ' ';
    return text;
  };
  EXPECT_EQ(labels(report::Scale::linear(2900, 0, 100)), "0 500 1000 1500 2000 2500 3000 ");
  EXPECT_EQ(labels(report::Scale::logarithmic(1.5, 30, 0, 100)), "1 2 5 10 20 50 ");
  EXPECT_EQ(labels(report::Scale::over_sizes(Sizes{768, 4096, 1 << 21}, 50, 450)), "768 4K 2M ");
  EXPECT_DOUBLE_EQ(report::Scale::over_sizes(Sizes{1, 4, 16}, 0, 100)(4), 50);
  EXPECT_DOUBLE_EQ(report::Scale::over_sizes(Sizes{10, 20, 30}, 0, 100)(20), 50);
}

}  // namespace
}  // namespace fusekit::results
