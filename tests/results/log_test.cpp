#include "log/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "log/progress.h"
#include "results/descriptor.h"
#include "support.h"

namespace fusekit::results {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

void run_four_steps() {
  logging::Progress progress("quick", 4);
  for (const char* step : {"first", "second", "third", "fourth"}) {
    progress.begin(step);
    if (step == std::string_view("third")) logging::warn("slow");
    progress.advance();
  }
}

// What `action` shows when standard error is a terminal. The output must fit the terminal's buffer.
std::string on_terminal(void (*action)()) {
  ::setenv("TERM", "xterm", 1);  // NOLINT(concurrency-mt-unsafe)
  const Descriptor screen(::posix_openpt(O_RDWR | O_NOCTTY), "terminal");
  std::array<char, 64> name{};
  EXPECT_EQ(::unlockpt(screen.number()), 0);
  EXPECT_EQ(::ptsname_r(screen.number(), name.data(), name.size()), 0);
  const Descriptor original(::dup(STDERR_FILENO), "standard error");
  ::dup2(Descriptor(name.data(), O_WRONLY | O_NOCTTY).number(), STDERR_FILENO);
  action();
  ::dup2(original.number(), STDERR_FILENO);

  std::string shown;
  for (char c = 0; ::read(screen.number(), &c, 1) == 1;) shown += c;
  return shown;
}

TEST(Log, WritesPartsAsTheyAreAndHidesLowerLevels) {
  logging::set_level(logging::Level::kInfo);
  const std::string text = logged([] {
    logging::debug("hidden");
    logging::warn(3, " rows in {braces}");
  });
  EXPECT_THAT(text, AllOf(EndsWith(": 3 rows in {braces}\n"), HasSubstr("warning"), Not(HasSubstr("hidden"))));
}

TEST(Progress, IsAFewPlainLinesWithoutATerminal) {
  EXPECT_THAT(logged(run_four_steps),
              AllOf(HasSubstr("quick 0/4: first\n"), Not(HasSubstr("second")), Not(HasSubstr("\r"))));
}

TEST(Progress, IsABarThatMakesWayForMessagesOnATerminal) {
  const std::string shown = on_terminal(run_four_steps);
  const std::string bar = "\rquick [##########..........] 2/4, 1s left  third\x1b[K";
  EXPECT_THAT(shown, HasSubstr(bar + "\r\x1b[K"));
  EXPECT_THAT(shown, HasSubstr("slow\r\n" + bar));
  EXPECT_THAT(shown, EndsWith("fourth\x1b[K\r\x1b[K"));
}

TEST(Progress, FormatsDurations) {
  EXPECT_EQ(logging::format_duration(42s), "42s");
  EXPECT_EQ(logging::format_duration(185s), "3m05s");
  EXPECT_EQ(logging::format_duration(72min), "1h12m");
}

}  // namespace
}  // namespace fusekit::results
