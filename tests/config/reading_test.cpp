// Files as people write them read the same as a clean one, and mistakes are refused with their place and cause.
#include <utility>

#include "fixture.h"

namespace fusekit::config {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr std::string_view kClean = R"({
  "benchmarks": [
    {"op": "matmul", "dtypes": ["bf16"], "passes": ["fwd+bwd"],
     "shapes": [{"m": 4096, "k": 2, "n": 3, "label": "a // b, ] \" /* \u00e9\ud83d\ude00"}],
     "options": {"activation": "relu"}}
  ]
})";

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  for (auto at = result.find(from); at != std::string::npos; at = result.find(from, at + to.size())) {
    result.replace(at, from.size(), to);
  }
  EXPECT_NE(result, text);
  return result;
}

template <typename Unit>
std::string bytes_of(const std::basic_string<Unit>& units, bool big_endian) {
  std::string bytes;
  for (const Unit unit : units) {
    for (std::size_t i = 0; i < sizeof(Unit); ++i) {
      bytes += static_cast<char>(unit >> (8 * (big_endian ? sizeof(Unit) - 1 - i : i)));
    }
  }
  return bytes;
}

TEST(ConfigReading, KeepsWhatLooksLikeACommentInsideAString) {
  EXPECT_EQ(cases_of(kClean).at(0).label, "a // b, ] \" /* é😀");
}

TEST(ConfigReading, TakesEveryUnicodeEncoding) {
  std::u16string utf16(kClean.begin(), kClean.end());
  utf16.replace(utf16.find(u"\\u00e9"), 18, u"é😀");
  const std::u32string utf32(kClean.begin(), kClean.end());
  EXPECT_EQ(cases_of("\xEF\xBB\xBF" + std::string(kClean)), cases_of(kClean));
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(cases_of(bytes_of(utf16, big_endian)), cases_of(kClean));
    EXPECT_EQ(cases_of(bytes_of(u"\uFEFF" + utf16, big_endian)), cases_of(kClean));
    EXPECT_EQ(cases_of(bytes_of(utf32, big_endian)), cases_of(kClean));
    EXPECT_EQ(cases_of(bytes_of(U"\uFEFF" + utf32, big_endian)), cases_of(kClean));
  }
  EXPECT_THAT(refusal(bytes_of(utf16, false) + "x"), HasSubstr("line 7: not valid"));
  EXPECT_THAT(refusal(bytes_of(utf16 + u'\xD800' + u' ', false)), HasSubstr("line 7: not valid Unicode"));
}

TEST(ConfigReading, TakesEverySpelling) {
  const std::vector<std::pair<std::string_view, std::string_view>> edits = {
      {"\n", "\r\n"},
      {"\n", " // it's a \"comment\r"},
      {"\n", " # caf\xE9\n"},
      {"\n", "/* one,\n two */"},
      {"  ", "\xC2\xA0\t"},
      {"}}", ",},} , // last"},
      {"bf16\"", "bf16\", /* fp16 */"},
      {"bf16", "bfloat16"},
      {"bf16", "BF16"},
      {"bf16", "torch.bfloat16"},
      {"[\"bf16\"]", "\" bf16 \""},
      {"fwd+bwd", "Forward+Backward"},
      {"matmul", "MatMul"},
      {"relu", "ReLU"},
      {"\"activation\"", R"("scale": null, "activation")"},
      {"shapes", "SHAPES"},
      {"\"m\"", "\"M\""},
      {"4096", "4096.0"},
      {"4096", "\"4096\""},
      {"4096", "4.096e3"},
      {"4096", "[4096, 4096]"},
  };
  for (const auto& [from, to] : edits) EXPECT_EQ(cases_of(replaced(kClean, from, to)), cases_of(kClean)) << to;
}

TEST(ConfigRefusal, GivesFileLinePathAndCause) {
  const std::string bad = replaced(kClean, "4096", "[1, -4\n]");
  const std::string message =
      "dir/test.json: line 4: benchmarks[0].shapes[0].m[1]: '-4' is negative; a size is 0 or more";
  EXPECT_EQ(refusal(bad), message);
  EXPECT_EQ(refusal(replaced(bad, "\n", "\r\n")), message);
  EXPECT_THAT(refusal("/*\n\n*/" + bad), HasSubstr("line 6:"));
}

TEST(ConfigRefusal, SuggestsTheNearestName) {
  const std::vector<std::pair<std::string_view, std::string_view>> typos = {
      {"benchmarks", "benchmark"}, {"matmul", "mat_mul"},   {"dtypes", "dtype"}, {"bf16", "bf61"},
      {"fwd+bwd", "fwd-bwd"},      {"activation", "activ"}, {"relu", "rleu"},    {"label", "lable"},
  };
  for (const auto& [right, wrong] : typos) {
    EXPECT_THAT(refusal(replaced(kClean, right, wrong)),
                HasSubstr("'" + std::string(wrong) + "'; did you mean '" + std::string(right) + "'?"));
  }
  EXPECT_THAT(refusal(replaced(with_rows("1"), "hidden", "hidden_size")), HasSubstr("did you mean 'hidden'?"));
}

TEST(ConfigRefusal, NamesTheCause) {
  const std::vector<std::pair<std::string, std::string_view>> mistakes = {
      {"", "the file is empty"},
      {"// nothing\n", "the file is empty"},
      {"[]", "expected an object, found a list"},
      {"{}", "'benchmarks' is missing"},
      {"{,}", "not valid JSON"},
      {"{\n\"name\": \"a\"\n\"benchmarks\": []}", "line 3: not valid JSON"},
      {"{\n/* open", "line 2: this comment is never closed"},
      {with_rows("1") + "{}", "not valid JSON"},
      {with_rows("1") + std::string(1, '\0') + "x", "a zero byte"},
      {with_rows("1, \"label\": \"caf\xE9\""), "save the file as UTF-8"},
      {with_rows("1,\n\"rows\": 2"), "line 2: benchmarks[0].shapes: duplicate key 'rows', first on line 1"},
      {with_rows("1, \"ROWS\": 2"), "duplicate key 'ROWS'"},
      {with_rows("[1,,]"), "not valid JSON"},
      {with_rows("[]"), "this list is empty"},
      {with_rows("[[1]]"), "expected a single value, found a list"},
      {with_rows("null"), "'rows' is missing"},
      {with_rows("[null]"), "expected a single value, found 'null'"},
      {with_rows("true"), "'true' is not a size"},
      {with_rows("\"4,096\""), "'4,096' is not a size"},
      {with_rows("\"nan\""), "'nan' is not a size"},
      {with_rows("1.5"), "'1.5' is fractional"},
      {with_rows("9223372036854775808"), "too large"},
      {with_rows("18446744073709551617"), "too large"},
      {with_rows("1e999"), "too large"},
      {with_rows("4611686018427387904"), "the product of the sizes overflows"},
      {with_rows(R"({"pow2": [0, 13]})"), "0 is no power of two"},
      {with_rows(R"({"pow2": [8, 2]})"), "the first, 8, is above the last, 2"},
      {with_rows(R"({"pow2": 8})"), "expected [first, last]"},
      {with_rows(R"({"range": [1, 8, 0]})"), "the step is 0"},
      {with_rows("{}"), "expected either 'pow2' or 'range'"},
      {with_rows(R"(1, "label": "a\u001b[2J")"), "'a\\x1b[2J' holds a line break or another control character"},
      {with_rows("1, \"label\": \"" + std::string(201, 'x') + "\""), "longer than 200 bytes"},
      {with_rows("1", R"(, "options": {"in_place": 2})"), "'2' is neither true nor false"},
      {with_rows("1", R"(, "passes": "bwd", "options": {"in_place": true})"), "in_place=true bf16 bwd: no backward"},
      {with_options(R"("scale": "inf")"), "'inf' is not a finite number"},
      {benchmark(R"("op": "rms_norm", "shapes": {"rows": 1})"), "benchmarks[0].shapes: 'hidden' is missing"},
  };
  for (const auto& [text, cause] : mistakes) {
    EXPECT_THAT(refusal(text), AllOf(StartsWith("dir/test.json: "), HasSubstr(cause))) << text;
  }
}

TEST(ConfigName, StaysInsideTheOutputFolder) {
  const auto named = [](const std::string& name) { return R"({"name": ")" + name + "\", " + with_rows("1").substr(1); };
  EXPECT_EQ(parse(with_rows("1")).name, "test");
  EXPECT_EQ(parse(named("My sweep v1.2")).name, "My sweep v1.2");
  for (const char* name : {"", " ", "..", " ..", "../x", "/etc/x", "a/b", "..\\\\x", ".hidden", "a\\u0000b", "a\\nb"}) {
    EXPECT_THAT(refusal(named(name)), HasSubstr("line 1: name: ")) << name;
  }
}

TEST(ConfigFile, SaysWhyItCannotBeRead) {
  const auto refusal_of = [](const std::string& file) { return refusal_from([&] { load_config(file, test_ops()); }); };
  EXPECT_EQ(refusal_of("no/such.json"), "no/such.json: cannot be read: No such file or directory");
  EXPECT_EQ(refusal_of("."), ".: cannot be read: Is a directory");
  EXPECT_EQ(refusal_of("/dev/zero"), "/dev/zero: larger than 16 MB");
}

TEST(ConfigLimits, HoldExactly) {
  std::string largest = with_rows("1");
  largest.resize(kMaxFileBytes, ' ');
  EXPECT_EQ(cases_of(largest).size(), 1U);
  EXPECT_THAT(refusal(largest + " "), HasSubstr("larger than 16 MB"));

  EXPECT_THAT(refusal(std::string(64, '[') + std::string(64, ']')), HasSubstr("expected an object"));
  EXPECT_THAT(refusal(std::string(65, '[')), HasSubstr("more than 64 levels of nesting"));

  EXPECT_NO_THROW(parse(with_rows(R"({"range": [1, 1000000]})")));
  EXPECT_THAT(refusal(with_rows(R"({"range": [0, 1000000]})")), HasSubstr("limit of 1000000 cases"));
}

TEST(ConfigLimits, CountWithoutExpanding) {
  const std::string huge = R"({"range": [0, 9223372036854775807]})";
  const std::string cube = R"({"m": {"range": [1, 999999]}, "k": {"range": [1, 999999]}, "n": {"range": [1, 999999]}})";
  const std::string half = R"({"op": "rms_norm", "shapes": {"hidden": 8, "rows": {"range": [0, 500000]}}})";
  for (const std::string& text :
       {with_rows("[" + huge + "," + huge + "]"), benchmark(R"("op": "matmul", "shapes": )" + cube),
        R"({"benchmarks": [)" + half + "," + half + "]}"}) {
    EXPECT_THAT(refusal_from([&] { parse(text); }), HasSubstr("limit of 1000000 cases"));
  }
}

}  // namespace
}  // namespace fusekit::config
