#include "results/render.h"

#include "log/log.h"
#include "results/csv.h"
#include "results/json_format.h"
#include "results/text.h"
#include "support.h"

namespace fusekit::results {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Table two_cases() {
  return make_table({make_row(1, "fused", 2), make_row(1, "torch", 5),
                     with_status(make_row(1024, "fused", 1), Status::kFailed, "y has a NaN"),
                     make_row(1024, "torch", 123.4)});
}

Table labelled(const std::string& label) {
  Table table = make_table({make_row(1, "fused", 2)}, label);
  table.rows[0].label = label;
  return table;
}

TEST(Render, TextHasALineForEachCaseWithProvidersSideBySide) {
  EXPECT_THAT(to_text(two_cases()),
              StartsWith("rms_norm: hidden=4096 bf16 fwd (graph timing)\n"
                         "  rows  fused µs  torch µs  speed-up  GB/s  of limit    error\n"
                         "     1      2.00      5.00     2.50x   500       50%  1.7e-03\n"
                         "  1024    failed       123\n"
                         "  fused on rms_norm rows=1024 hidden=4096 bf16 fwd: failed (y has a NaN)\n"));
  EXPECT_THAT(to_text(two_cases(), true), HasSubstr("\x1b[31mfailed\x1b[0m"));
}

TEST(Render, MarkdownHasTheSummaryAndTheCases) {
  const std::string page = to_markdown(two_cases());
  EXPECT_THAT(page, StartsWith("# example\n\n- Device: Test GPU\n"));
  EXPECT_THAT(page, HasSubstr("| rms_norm | fwd | graph | 2 | **1** | 2.50x | 2.50x | 2.50x | 50% |\n"));
  EXPECT_THAT(page, HasSubstr("| 1 | 2.00 | 5.00 | 2.50x | 500 | 50% | 1.7e-03 |\n"));
}

TEST(Render, ShowsFlagsPathsMetricsAndTheFittingRate) {
  Table table = two_cases();
  table.rows[0].warm = table.rows[1].throttled = true;
  table.rows[0].path = "fallback";
  table.rows[0].metrics = {{"max_abs_diff", 0.25}};
  table.rows[0].tflop_per_s = 600;
  const std::string page = to_markdown(table);
  EXPECT_THAT(page, HasSubstr("| TFLOP/s | of limit | error | max_abs_diff | path | note |"));
  EXPECT_THAT(page, HasSubstr("| 600 | 50% | 1.7e-03 | 0.250 | fallback | warm, throttled |"));
}

TEST(Render, AnUntimedRunShowsStatuses) {
  EXPECT_THAT(to_text(make_table({with_status(make_row(1, "fused", 1), Status::kOk)})),
              HasSubstr("(not timed)\n  fused\n     ok\n"));
}

TEST(Render, CsvHasAColumnForEachAxis) {
  Table table = make_table({make_row(1, "fused", 2), make_row(1, "fused", 4)});
  table.rows[1].params = {{"scale", -0.5}};
  EXPECT_EQ(to_csv(table),
            "op,label,rows,hidden,scale,dtype,pass,provider,timing,status,median_us,p20_us,p80_us,speedup,gb_per_s,"
            "tflop_per_s,limit_fraction,kernels,peak_bytes,error,path,warm,throttled,reason\n"
            "rms_norm,,1,4096,,bf16,fwd,fused,graph,ok,2,1.988,2.012,,500,,0.5,,,0.0017,,false,false,\n"
            "rms_norm,,,,-0.5,bf16,fwd,fused,graph,ok,4,3.976,4.024,,250,,0.5,,,0.0017,,false,false,\n");
}

TEST(Render, NamesStayTextInCsv) {
  for (const std::string formula : {"=1+1", "+1", "-1", "@SUM(A1)", " =1"}) {
    EXPECT_THAT(to_csv(labelled(formula)), HasSubstr(",'" + formula + ','));
  }
  EXPECT_EQ(escape_csv("\t=1"), "' =1");
  EXPECT_EQ(escape_csv("a,\"b\"\nc"), "\"a,\"\"b\"\" c\"");
  EXPECT_EQ(escape_csv("GPT-2"), "GPT-2");
}

TEST(Render, NamesStayTextInMarkdownAndOnATerminal) {
  const Table table = labelled("a|b\n<b>*c* [d](e) _f_ \x1b[2J");
  EXPECT_THAT(to_markdown(table), HasSubstr(R"(| a\|b &lt;b&gt;\*c\* \[d\](e) \_f\_  \[2J |)"));
  EXPECT_THAT(to_markdown(table), Not(HasSubstr("<b>")));
  EXPECT_THAT(to_text(table), Not(HasSubstr("\x1b")));
}

TEST(Render, CharactersThatActBecomeSpacesInEveryOutput) {
  for (const std::string harmful :
       {"\u009B", "\u0085", "\xE2\x80\xAE", "\xE2\x81\xA6", "\u2028", "\uFFFE", "\uFFFF", "\x9B"}) {
    const Table table = labelled("µ" + harmful + "😀");
    for (const std::string& output : {to_text(table), to_markdown(table), to_csv(table), escape_xml(table.meta.name),
                                      logged([&] { logging::error(table.meta.name); })}) {
      EXPECT_THAT(output, HasSubstr("µ 😀"));
      EXPECT_THAT(output, Not(HasSubstr("µ" + harmful)));
    }
    EXPECT_THAT(to_json(table), Not(HasSubstr(harmful)));
  }
}

}  // namespace
}  // namespace fusekit::results
