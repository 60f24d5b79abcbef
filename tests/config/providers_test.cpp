#include "fixture.h"

namespace fusekit::config {
namespace {

using results::Role;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string with_providers(const std::string& providers) { return with_rows("1", R"(, "providers": )" + providers); }

std::string twice(const std::string& first, const std::string& second) {
  const std::string start = R"({"op": "rms_norm", "shapes": {"hidden": 8, "rows": )";
  return R"({"benchmarks": [)" + start + R"([1, 2]}, "providers": )" + first + "}, " + start + R"(2}, "providers": )" +
         second + "}]}";
}

TEST(Providers, AreCandidatesUnlessTheySayOtherwise) {
  EXPECT_THAT(
      cases_of(
          with_providers(R"({"Mine": "my::Norm", "b": {"op": "x::y.z", "role": "Baseline", "repeatable": "no"}})"))[0]
          .providers,
      ElementsAre(NamedOp{"Mine", "my::Norm", Role::kCandidate}, NamedOp{"b", "x::y.z", Role::kBaseline, false}));
  EXPECT_TRUE(cases_of(with_providers("null"))[0].providers.empty());
}

TEST(Providers, ACaseThatComesUpTwiceGetsThoseOfBothBenchmarks) {
  const std::vector<Case> cases = cases_of(twice(R"({"a": "x::a"})", R"({"a": "x::a", "b": "x::b"})"));
  ASSERT_EQ(cases.size(), 2);
  EXPECT_THAT(cases[0].providers, ElementsAre(NamedOp{"a", "x::a"}));
  EXPECT_THAT(cases[1].providers, ElementsAre(NamedOp{"a", "x::a"}, NamedOp{"b", "x::b"}));
  EXPECT_THAT(refusal(twice(R"({"a": "x::a"})", R"({"a": "x::b"})")), HasSubstr("another provider named 'a'"));
}

TEST(Providers, AMistakeIsRefusedWithItsPlace) {
  EXPECT_THAT(refusal(with_providers(R"(["x::y"])")), HasSubstr("providers: expected an object"));
  EXPECT_THAT(refusal(with_providers(R"({"a": "norm"})")), HasSubstr("providers.a: expected a dispatcher op"));
  EXPECT_THAT(refusal(with_providers(R"({"a": "x::y", "a": "x::z"})")), HasSubstr("another provider has this name"));
  EXPECT_THAT(refusal(with_providers(R"({" ": "x::y"})")), HasSubstr("a provider's name is empty"));
  EXPECT_THAT(refusal(with_providers(R"({"a": {"role": "baseline"}})")), HasSubstr("'op' is missing"));
  EXPECT_THAT(refusal(with_providers(R"({"a": {"op": "x::y", "role": "base"}})")), HasSubstr("mean 'baseline'"));
}

}  // namespace
}  // namespace fusekit::config
